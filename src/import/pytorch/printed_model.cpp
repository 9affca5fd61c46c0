// Its brackets give the nesting, and not its indentation, which is often lost in pasting:
//
//   Net(
//     (layers): ModuleList(
//       (0-11): 12 x Linear(in_features=8, out_features=8, bias=True)
//     )
//   )
#include "import/pytorch/printed_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "import/text/pasted_text.h"
#include "platform/error.h"
#include "platform/text.h"
#include "profile/read_limits.h"

namespace layerprof::import {
namespace {

using profile::PrintedModel;
using profile::ReadLimits;

bool is_identifier(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter >= 0x80;
  });
}

// `settings` are what follows the type's bracket.
profile::Shape weight_of(std::string_view type, std::string_view settings) {
  const std::optional<int64_t> outputs = number_after(settings, "out_features=");
  const std::optional<int64_t> inputs = number_after(settings, "in_features=");
  if (type == "Linear" && outputs && inputs) return {*outputs, *inputs};
  const std::optional<int64_t> first = number_after(settings, settings.starts_with('(') ? "(" : "");
  const std::optional<int64_t> second = number_after(settings, ",");
  if (!first) return {};
  if (type == "Embedding" && second) return {*first, *second};
  if (type == "Conv1d" || type == "Conv2d" || type == "Conv3d") {
    const int64_t groups = std::max<int64_t>(number_after(settings, "groups=").value_or(1), 1);
    const std::optional<int64_t> kernel = number_after(settings, "kernel_size=(");
    if (second && kernel) return {*second, *first / groups, *kernel};
  }
  return type.starts_with("BatchNorm") || type == "LayerNorm" ? profile::Shape{*first}
                                                              : profile::Shape();
}

class Parser {
 public:
  Parser(const std::string& file, ReadLimits& limits) : file_(file), limits_(limits) {}

  // Returns false once the model has ended.
  bool add_line(std::string_view line) {
    line = trim(line);
    if (open_.empty()) {
      // "print(" is no model: its next line starts with no name in brackets.
      if (model_.size() > 1) return false;
      model_.clear();
      if (line.ends_with('(') && is_identifier(line.substr(0, line.size() - 1)))
        add_module("", line, 1);
      return true;
    }
    if (line == ")") {
      close();
    } else if (const size_t colon = line.find("): ");
               line.starts_with('(') && colon != std::string_view::npos) {
      add_child(line.substr(1, colon - 1), line.substr(colon + 3));
    }
    return true;
  }

  PrintedModel finish() && {
    if (model_.size() < 2) {
      throw Error(fmt::format(
          "--model {}: for a trace of PyTorch, give a file with the text that print(model) writes",
          file_));
    }
    if (!open_.empty()) {
      throw Error(
          fmt::format("--model {}: the printed model is cut off before its last bracket", file_));
    }
    return std::move(model_);
  }

 private:
  struct Open {
    int module = 0;
    int64_t copies = 1;
  };

  void add_child(std::string_view name, std::string_view text) {
    const size_t times = text.find(" x ");
    const int64_t copies = times == std::string_view::npos
                               ? 0
                               : parse_number<int64_t>(text.substr(0, times)).value_or(0);
    const std::string_view first = name.substr(0, name.find('-'));
    const bool is_repeated = copies > 0 && first.size() < 10 && is_digits(first);
    is_repeated ? add_module(first, text.substr(times + 3), copies) : add_module(name, text, 1);
  }

  void add_module(std::string_view name, std::string_view text, int64_t copies) {
    if (std::ssize(open_) >= profile::deepest_layer) {
      throw Error(
          fmt::format("--model {}: it nests over {} modules deep", file_, profile::deepest_layer));
    }
    const size_t bracket = std::min(text.find('('), text.size());
    const std::string_view type = text.substr(0, bracket);
    append({std::string(name), std::string(type), open_.empty() ? -1 : open_.back().module,
            weight_of(type, text.substr(std::min(bracket + 1, text.size())))});
    open_.push_back({static_cast<int>(model_.size()) - 1, copies});
    if (!text.ends_with('(')) close();
  }

  void append(profile::PrintedModule module) {
    limits_.count(ReadLimits::rows);
    limits_.count(ReadLimits::name_bytes, module.name.size() + module.type.size());
    model_.push_back(std::move(module));
  }

  // A module's descendants follow it, so its copies are of all from it on.
  void close() {
    const auto [first, copies] = open_.back();
    open_.pop_back();
    const int count = static_cast<int>(model_.size()) - first;
    for (int64_t copy = 1; copy < copies; ++copy) {
      const int shift = static_cast<int>(model_.size()) - first;
      for (int index = first; index < first + count; ++index) {
        profile::PrintedModule module = model_[index];
        if (index == first)
          module.name = std::to_string(*parse_number<int64_t>(module.name) + copy);
        if (index != first) module.parent += shift;
        append(std::move(module));
      }
    }
  }

  const std::string& file_;
  ReadLimits& limits_;
  PrintedModel model_;
  std::vector<Open> open_;
};

}  // namespace

PrintedModel read_printed_model(profile::ByteStream& stream) {
  ReadLimits limits(stream);
  const PastedText text = read_pasted_text(stream, limits);
  Parser parser(stream.name(), limits);
  for (const Line& line : text.lines) {
    if (!parser.add_line(line.text)) break;
  }
  return std::move(parser).finish();
}

}  // namespace layerprof::import
