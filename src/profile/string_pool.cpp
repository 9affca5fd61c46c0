#include "profile/string_pool.h"

#include "platform/text.h"

namespace layerprof::profile {

StringPool::StringPool() { intern(""); }

StringId StringPool::intern(std::string_view text) {
  if (const auto known = ids_.find(text); known != ids_.end()) return known->second;
  std::string valid = to_valid_utf8(text);
  if (const auto known = ids_.find(valid); known != ids_.end()) return known->second;
  const auto id = static_cast<StringId>(texts_.size());
  ids_.emplace(texts_.emplace_back(std::move(valid)), id);
  return id;
}

}  // namespace layerprof::profile
