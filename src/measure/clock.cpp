#include "measure/clock.h"

#include <chrono>

namespace layerprof::measure {

Nanoseconds steady_now() {
  const auto since_boot = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::nanoseconds>(since_boot).count();
}

}  // namespace layerprof::measure
