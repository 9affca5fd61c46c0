#include "analyze/tables/repeated_blocks.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

namespace layerprof::analyze {
namespace {

using Names = std::set<std::string_view>;

// What comes before the number in "3" or "block_3". Nothing for a name with no such number.
std::optional<std::string_view> stem_of(std::string_view name) {
  const size_t length = name.find_last_not_of("0123456789") + 1;
  const bool is_numbered = length < name.size() && (length == 0 || name[length - 1] == '_');
  return is_numbered ? std::optional(name.substr(0, length)) : std::nullopt;
}

class BlockFinder {
 public:
  explicit BlockFinder(const Result& result)
      : layers_(result.layers),
        are_named_by_type_(result.context.source.names_layers_by_type),
        was_cut_short_(result.context.memory.failure.has_value()),
        children_(layers_.size()),
        names_(layers_.size()) {
    for (int id = 0; id < std::ssize(layers_); ++id) {
      if (layers_[id].parent >= 0) children_[layers_[id].parent].push_back(id);
    }
  }

  std::vector<std::string> find() && {
    std::vector<bool> is_in_block(layers_.size(), false);
    for (int parent = 0; parent < std::ssize(layers_); ++parent) {
      const int above = layers_[parent].parent;
      is_in_block[parent] = !names_[parent].empty() || (above >= 0 && is_in_block[above]);
      std::map<std::string_view, std::vector<int>> by_stem;
      for (const int child : children_[parent]) {
        if (const auto stem = stem_of(own_name(layers_, child))) by_stem[*stem].push_back(child);
      }
      for (const auto& [stem, siblings] : by_stem) {
        // "Linear_12" is numbered through the whole model, so its number differs in each block.
        const bool takes_all = are_named_by_type_ && is_in_block[parent] && !stem.empty();
        for (const int id : takes_all ? siblings : choose_blocks(stem, siblings)) {
          names_[id] = std::string(stem) + "*";
        }
      }
    }
    return std::move(names_);
  }

 private:
  Names names_of_children(int id) const {
    Names names;
    for (const int child : children_[id]) {
      const std::string_view name = own_name(layers_, child);
      names.insert(are_named_by_type_ ? stem_of(name).value_or(name) : name);
    }
    return names;
  }

  // One block may have a child more, such as a shortcut or a table of biases.
  static bool are_alike(const Names& ours, const Names& theirs) {
    constexpr double least_share = 0.6;
    if (ours.empty() || theirs.empty()) return ours == theirs;
    const auto common =
        std::ranges::count_if(ours, [&](auto name) { return theirs.contains(name); });
    return static_cast<double>(common) >=
           least_share * static_cast<double>(std::min(ours.size(), theirs.size()));
  }

  bool have_equal_work(const std::vector<int>& blocks) const {
    constexpr double tolerance = 0.1;
    std::vector<double> flops;
    flops.reserve(blocks.size());
    for (const int id : blocks) flops.push_back(layers_[id].flops.value_or(0));
    std::ranges::sort(flops);
    const double usual = flops[flops.size() / 2];
    const auto is_usual = [usual](double one) {
      return std::abs(one - usual) <= tolerance * usual;
    };
    return 2 * std::ranges::count_if(flops, is_usual) > std::ssize(flops);
  }

  std::vector<int> choose_blocks(std::string_view stem, const std::vector<int>& siblings) const {
    using Form = std::pair<std::string_view, Names>;
    std::map<Form, int> counts;
    for (const int id : siblings) ++counts[{layers_[id].type, names_of_children(id)}];
    const Form& usual =
        std::ranges::max_element(counts, {}, [](const auto& one) { return one.second; })->first;
    std::vector<int> blocks;
    for (const int id : siblings) {
      if (layers_[id].type == usual.first && are_alike(names_of_children(id), usual.second)) {
        blocks.push_back(id);
      }
    }
    // Single layers are blocks only in a list of nothing else. "relu_1" is just a second call.
    const bool is_list = usual.second.empty() ? stem.empty() && blocks == siblings
                                              : 2 * blocks.size() > siblings.size();
    if (!is_list || blocks.size() < 2) return {};
    // A run that runs out of memory does part of one block's work, and none of the later ones'.
    return was_cut_short_ || have_equal_work(blocks) ? blocks : std::vector<int>();
  }

  const std::vector<LayerRow>& layers_;
  bool are_named_by_type_;
  bool was_cut_short_;
  std::vector<std::vector<int>> children_;
  std::vector<std::string> names_;
};

}  // namespace

std::string_view own_name(const std::vector<LayerRow>& layers, int id) {
  const std::string_view path = layers[id].path;
  if (layers[id].parent < 0) return path;
  const std::string& above = layers[layers[id].parent].path;
  const bool has_prefix =
      path.size() > above.size() + 1 && path.starts_with(above) && path[above.size()] == '.';
  return has_prefix ? path.substr(above.size() + 1) : path;
}

std::vector<std::string> find_repeated_blocks(const Result& result) {
  return BlockFinder(result).find();
}

}  // namespace layerprof::analyze
