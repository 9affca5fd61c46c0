#include "analyze/phases/generations.h"

#include <algorithm>

namespace layerprof::analyze {

using profile::Phase;

std::vector<const Result*> GenerationResults::phases() const {
  std::vector<const Result*> measured = {encode, prefill, decode};
  std::erase(measured, nullptr);
  return measured;
}

Figure GenerationResults::first_token_ms() const {
  if (prefill == nullptr || !prefill->run_ms()) return std::nullopt;
  if (encode == nullptr) return prefill->run_ms();
  return encode->run_ms() ? Figure(*encode->run_ms() + *prefill->run_ms()) : std::nullopt;
}

size_t count_phase_results(std::span<const Result> results) {
  const auto belongs = [&results](const Result& result) {
    const Result& first = results.front();
    return result.context.phase != Phase::whole &&
           result.context.subject == first.context.subject &&
           result.context.rank == first.context.rank &&
           result.relations.side == first.relations.side;
  };
  return std::ranges::find_if_not(results, belongs) - results.begin();
}

std::vector<GenerationResults> list_generations(std::span<const Result> results) {
  std::vector<GenerationResults> generations;
  for (const Result& result : results) {
    const profile::Context& context = result.context;
    auto member = &GenerationResults::decode;
    if (context.phase == Phase::encode) member = &GenerationResults::encode;
    if (context.phase == Phase::prefill) member = &GenerationResults::prefill;
    const auto own = std::ranges::find_if(generations, [&](const GenerationResults& known) {
      const profile::Context& other = known.phases().front()->context;
      return known.*member == nullptr && other.run_case.title == context.run_case.title &&
             other.backend.name == context.backend.name;
    });
    GenerationResults& generation = own == generations.end() ? generations.emplace_back() : *own;
    generation.*member = &result;
  }
  return generations;
}

Limit limit_of(const Throughput& work) {
  if (!work.roofline || !work.memory_share) return Limit::unknown;
  return *work.memory_share > 0.5 ? Limit::memory : Limit::arithmetic;
}

}  // namespace layerprof::analyze
