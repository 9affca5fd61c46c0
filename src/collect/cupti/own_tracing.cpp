#include "collect/cupti/own_tracing.h"

#include <mutex>

#include "collect/cupti/tracer.h"

namespace layerprof::cupti {

// Connects the process's one tracer to the trace that is recording. Never destroyed.
class OwnTrace::Router final : public Sink {
 public:
  static Router& get() {
    static auto* const only = new Router;
    return *only;
  }

  void attach() {
    if (tracer_ != nullptr) return;
    tracer_ = &Tracer::attach({.whole_program = false, .real_time_clock = true}, *this);
  }

  bool is_connected_to(const OwnTrace* trace) const { return trace_ == trace; }

  void connect(OwnTrace* trace) {
    if (trace == trace_) return;
    if (trace_ != nullptr) {
      tracer_->pause();
      tracer_->flush_all();
    }
    {
      const std::scoped_lock lock(mutex_);
      trace_ = trace;
    }
    if (trace != nullptr) tracer_->resume();
  }

 private:
  void tell(const auto& action) {
    const std::scoped_lock lock(mutex_);
    if (trace_ != nullptr) action(*trace_);
  }

  void take(Chunk chunk) override {
    tell([&](OwnTrace& trace) { trace.assembler_.add(chunk); });
  }
  void lose(const Losses& losses) override {
    tell([&](OwnTrace& trace) { trace.losses_ += losses; });
  }
  void fail(const std::string& problem) override {
    tell([&](OwnTrace& trace) { trace.problems_ = {problem + "."}; });
  }

  Tracer* tracer_ = nullptr;
  std::mutex mutex_;  // CUPTI's threads read `trace_`, which only the measuring thread writes.
  OwnTrace* trace_ = nullptr;
};

OwnTrace::OwnTrace() { Router::get().attach(); }

OwnTrace::~OwnTrace() {
  if (Router::get().is_connected_to(this)) stop_own_tracing();
}

void OwnTrace::record() { Router::get().connect(this); }

profile::Profile OwnTrace::finish() && {
  stop_own_tracing();
  return std::move(assembler_).finish(losses_, std::move(problems_));
}

void stop_own_tracing() { OwnTrace::Router::get().connect(nullptr); }

}  // namespace layerprof::cupti
