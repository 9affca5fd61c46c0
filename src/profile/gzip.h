// Packs bytes as gzip.
#pragma once

#include <string>
#include <string_view>

namespace layerprof::profile {

// One gzip member. Members may be joined end to end, and then unpack to their texts joined.
std::string gzip(std::string_view bytes);

}  // namespace layerprof::profile
