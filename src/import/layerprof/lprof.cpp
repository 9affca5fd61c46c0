// Our own saved profiles.
#include "profile/lprof.h"

#include "import/reader.h"

namespace layerprof::import {

Reader lprof_reader() {
  return {.form = Form::json,
          .recognize = [](Input& input) { return certain_if(profile::is_lprof(input.stream())); },
          .read = [](Input& input) { return profile::read_lprof(input.stream()); }};
}

}  // namespace layerprof::import
