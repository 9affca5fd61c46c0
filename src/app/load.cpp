#include "app/load.h"

#include <fmt/format.h>

#include "platform/error.h"
#include "profile/lprof.h"

namespace layerprof::app {

std::vector<profile::Profile> load_profiles(const std::vector<std::string>& paths) {
  std::vector<profile::Profile> profiles;
  for (const std::string& path : paths) {
    profile::ByteStream stream = profile::ByteStream::open(path);
    if (!profile::is_lprof(stream)) {
      const bool is_empty = stream.peek(1).empty();
      throw Error(fmt::format("{} is {}; make one with `layerprof run MODEL.onnx -o FILE.lprof`",
                              stream.name(),
                              is_empty ? "empty, and no profile" : "not a saved profile"));
    }
    for (profile::Profile& profile : profile::read_lprof(stream)) {
      profiles.push_back(std::move(profile));
    }
  }
  return profiles;
}

}  // namespace layerprof::app
