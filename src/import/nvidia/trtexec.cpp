// The JSON of `trtexec --exportProfile`.
#include <algorithm>

#include "import/builders/summary_builder.h"
#include "import/reader.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

// "Conv_0 + Relu_1", "a || b", "PWN(Sigmoid_2, Mul_3)". Weights that were folded in are named too.
std::vector<std::string_view> fused_names(std::string_view name) {
  std::vector<std::string_view> names;
  constexpr size_t longest_split_name = 16 << 10;
  if (name.size() > longest_split_name) return {name};
  while (!name.empty()) {
    const size_t end =
        std::min({name.find(" + "), name.find(" || "), name.find(", "), name.size()});
    std::string_view part = name.substr(0, end);
    name.remove_prefix(std::min(name.find(' ', end + 1), name.size() - 1) + 1);
    const bool is_wrapped = part.starts_with("PWN(");
    while (part.starts_with("PWN(")) part.remove_prefix(4);
    while (part.ends_with(')') && (is_wrapped || !contains(part, "("))) part.remove_suffix(1);
    if (!trim(part).empty()) names.push_back(trim(part));
  }
  // The file gives no FLOPs, so we assume that a convolution or a matrix product takes the time.
  const auto heavy = std::ranges::find_if(names, [](std::string_view part) {
    const std::string_view last = part.substr(part.rfind('/') + 1);
    return last.starts_with("Conv") || last.starts_with("Gemm") || last.starts_with("MatMul");
  });
  if (heavy != names.end()) std::rotate(names.begin(), heavy, heavy + 1);
  return names;
}

Profiles read(Input& input) {
  JsonEventReader& events = input.events();
  SummaryBuilder builder(input, "trtexec", "TensorRT");
  builder.context().totals.is_device_clock = true;
  events.read([&builder](const JsonEvent& event) {
    if (!event.average) return;  // The first element only counts the runs.
    if (event.name.starts_with("Reformatting CopyNode") || contains(event.name, " reformatter ")) {
      builder.add_node(event.name, "Reformat", "", {}, *event.average);
    } else {
      builder.add_node(event.name, "", "", fused_names(event.name), *event.average);
    }
  });
  events.report_damage(builder.context());
  return if_any_times(std::move(builder).finish());
}

Confidence recognize(Input& input) {
  return certain_if(
      input.has_early_event([](const JsonEvent& event) { return event.average.has_value(); }));
}

}  // namespace

Reader trtexec_reader() { return {Form::json, recognize, read}; }

}  // namespace layerprof::import
