// Shortens the names of several rows without making any two of them look alike.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace layerprof::analyze {

struct LongName {
  std::string_view text;
  int room = 0;
};

struct Shortener {
  std::function<int(std::string_view)> width_of;
  // The ordinary way, for a name that no other then resembles.
  std::function<std::string(std::string_view, int room)> shorten;
  bool start_matters_most = false;  // As it does in a kernel's name. In a path the end does.
};

// Where the ordinary way would make different names equal, the words in which they differ are kept
// and others are left out instead: "model.…12.…q_proj".
std::vector<std::string> shorten_apart(std::span<const LongName> names, const Shortener& shortener);

}  // namespace layerprof::analyze
