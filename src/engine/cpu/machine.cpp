#include "engine/cpu/machine.h"

#include <fmt/format.h>

#include "engine/cpu/routines.h"
#include "platform/error.h"
#include "platform/processor.h"

namespace layerprof::engine::cpu {
namespace {

const Routines* find_routines(std::string_view instructions) {
  std::string names;
  for (const Routines* const routines : supported_routines()) {
    if (instructions.empty() || routines->name == instructions) return routines;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", routines->name);
  }
  throw Error(fmt::format("there are no '{}' instructions here, only {}", instructions, names));
}

}  // namespace

std::string Machine::description() const {
  return fmt::format("{}, {}", processor, routines->name);
}

Machine detect_machine(int threads, std::string_view instructions) {
  const Processor processor = detect_processor();
  Machine machine{.processor = processor.name,
                  .routines = find_routines(instructions),
                  .threads = threads > 0 ? threads : processor.cores};
  if (processor.cache_bytes.size() >= 2) {
    machine.level1_bytes = processor.cache_bytes[0];
    machine.level2_bytes = processor.cache_bytes[1];
    machine.last_level_bytes = processor.cache_bytes.back();
  }
  return machine;
}

}  // namespace layerprof::engine::cpu
