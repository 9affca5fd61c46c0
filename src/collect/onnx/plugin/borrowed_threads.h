// ONNX Runtime's own thread pool, for code that runs outside any session.
//
// How the pool wakes and spins decides which split of the work is fastest, so the tuner must time
// kernels on the real one. But the runtime lends its pool only to a node that is running. So a
// background thread starts a run, and waits inside the engine's first group for as long as the pool
// is borrowed. That thread sleeps, and the borrower's thread takes its place in each parallel loop.
#pragma once

#include <atomic>
#include <future>
#include <optional>
#include <thread>

#include "collect/onnx/plugin/plugin.h"
#include "collect/onnx/runtime/session.h"

namespace layerprof::collect {

class BorrowedThreads {
 public:
  // `config` must use the engine, which must take some of the model. `feeds` must outlive this.
  // Throws RuntimeError if the model cannot be loaded or run.
  BorrowedThreads(const Runtime& runtime, const ModelSource& model, SessionConfig config,
                  const Values& feeds);
  BorrowedThreads(const BorrowedThreads&) = delete;
  BorrowedThreads& operator=(const BorrowedThreads&) = delete;
  ~BorrowedThreads();

  ort_plugin::ParallelFor parallel_for() const { return parallel_for_; }

 private:
  void lend_and_wait(const ort_plugin::GroupRun& run);
  void run_model(const Values& feeds) noexcept;

  std::promise<ort_plugin::ParallelFor> lent_;
  std::atomic<bool> has_lent_ = false;
  std::promise<void> returned_;
  std::future<void> is_returned_ = returned_.get_future();
  PluginSink sink_;
  std::optional<Session> session_;
  ort_plugin::ParallelFor parallel_for_;
  std::jthread runner_;  // Last, so that it has ended before the rest is destroyed.
};

}  // namespace layerprof::collect
