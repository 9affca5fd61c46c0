#include "collect/torch/packed_work.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "import/pytorch/torch_work.h"

namespace layerprof::collect {

bool uses_packed_weight(std::string_view op, const Module& module) {
  return !module.packed_weight.empty() &&
         (op.starts_with("quantized::conv") || op.starts_with("quantized::linear"));
}

profile::Work count_packed_work(const profile::Shape& input, const Module& module) {
  const std::string shapes =
      fmt::format("[{}, {}, [], [], [], [], []]", input, module.packed_weight);
  constexpr std::string_view types = R"(["int8"])";
  const std::vector<profile::Shape>& settings = module.packed_settings;
  if (settings.size() != 3) return import::count_torch_work("aten::mkldnn_linear", {shapes, types});
  const std::string values = fmt::format(R"(["", "", "", "{}", "{}", "{}", "False"])", settings[0],
                                         settings[1], settings[2]);
  return import::count_torch_work("aten::convolution", {shapes, types, values});
}

}  // namespace layerprof::collect
