#include "collect/onnx/plugin/borrowed_threads.h"

namespace layerprof::collect {

BorrowedThreads::BorrowedThreads(const Runtime& runtime, const ModelSource& model,
                                 SessionConfig config, const Values& feeds)
    : sink_(runtime, {}, [this](const ort_plugin::GroupRun& run) { lend_and_wait(run); }) {
  sink_.watch(config.provider);
  session_.emplace(runtime, model, config);
  std::future<ort_plugin::ParallelFor> pool = lent_.get_future();
  runner_ = std::jthread([this, &feeds] { run_model(feeds); });
  parallel_for_ = pool.get();
}

BorrowedThreads::~BorrowedThreads() { returned_.set_value(); }

void BorrowedThreads::lend_and_wait(const ort_plugin::GroupRun& run) {
  if (has_lent_.exchange(true)) return;
  lent_.set_value(run.thread_pool);
  is_returned_.wait();
}

void BorrowedThreads::run_model(const Values& feeds) noexcept {
  std::exception_ptr failure;
  try {
    session_->run(feeds);
    failure = std::make_exception_ptr(Error("the engine runs no part of the model"));
  } catch (...) {
    failure = std::current_exception();
  }
  if (!has_lent_.exchange(true)) lent_.set_exception(failure);
}

}  // namespace layerprof::collect
