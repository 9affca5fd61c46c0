#include "ort_plugin/active_runs.h"

#include <algorithm>
#include <memory>

namespace layerprof::ort_plugin {
namespace {

std::optional<size_t> find_flag_offset(const Runtime& ort) {
  // RunOptions are larger than this: they hold a string and a hash table.
  constexpr size_t searched_bytes = 64;
  OrtRunOptions* created = nullptr;
  ort.check(ort->CreateRunOptions(&created));
  const std::unique_ptr<OrtRunOptions, decltype(ort->ReleaseRunOptions)> options(
      created, ort->ReleaseRunOptions);
  const auto* const bytes = reinterpret_cast<const unsigned char*>(created);
  for (size_t offset = 0; offset < searched_bytes; ++offset) {
    ort.check(ort->RunOptionsSetTerminate(created));
    const bool is_one_when_set = bytes[offset] == 1;
    ort.check(ort->RunOptionsUnsetTerminate(created));
    if (is_one_when_set && bytes[offset] == 0) return offset;
  }
  return std::nullopt;
}

}  // namespace

ActiveRuns::ActiveRuns(const Runtime& runtime) : flag_offset_(find_flag_offset(runtime)) {}

void ActiveRuns::begin(const OrtRunOptions* options) {
  end();  // The runtime does not report the end of a run that threw an exception.
  if (!flag_offset_ || options == nullptr) return;
  const std::scoped_lock lock(mutex_);
  runs_.push_back(
      {std::this_thread::get_id(), reinterpret_cast<const bool*>(options) + *flag_offset_});
}

void ActiveRuns::end() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(runs_, [](const Run& run) { return run.thread == std::this_thread::get_id(); });
}

engine::StopFlag ActiveRuns::stop_flag() const {
  const std::scoped_lock lock(mutex_);
  const auto own = std::ranges::find(runs_, std::this_thread::get_id(), &Run::thread);
  if (own != runs_.end()) return engine::StopFlag(own->flag);
  // In the runtime's parallel mode, groups run on other threads. Their run is known only if there
  // is no other.
  return runs_.size() == 1 ? engine::StopFlag(runs_.front().flag) : engine::StopFlag();
}

}  // namespace layerprof::ort_plugin
