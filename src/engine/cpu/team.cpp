#include "engine/cpu/team.h"

#include <array>
#include <atomic>
#include <exception>
#include <thread>

namespace layerprof::engine::cpu {
namespace {

constexpr int most_threads = 64;

// If a wait is long, the awaited thread may need this core.
template <typename Condition>
void spin_until(const Condition& is_met) {
  constexpr int patient_spins = 2000;
  for (int spins = 0; !is_met(); spins = std::min(spins + 1, patient_spins)) {
    if (spins == patient_spins) std::this_thread::yield();
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
  }
}

class Team {
 public:
  Team(int threads, const std::function<void(ParallelFor)>& work)
      : threads_(threads), work_(work) {}

  void join() {
    const int place = arrivals_.fetch_add(1, std::memory_order_relaxed);
    if (place > 0) return help(place);
    try {
      work_({[](void* team, size_t count, Task task, void* data) {
               static_cast<Team*>(team)->share(count, task, data);
             },
             this});
    } catch (...) {
      failure_ = std::current_exception();
    }
    for (int helper = 1; helper < threads_; ++helper) {
      seats_[helper].state.store(State::dismissed, std::memory_order_relaxed);
    }
  }

  void pass_on_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  using Task = void (*)(void*, size_t);
  enum class State { idle, posted, begun, dismissed };

  struct alignas(64) Seat {
    std::atomic<State> state = State::idle;
    Task task = nullptr;
    void* data = nullptr;

    bool take(State next) {
      State expected = State::posted;
      return state.compare_exchange_strong(expected, next, std::memory_order_acquire);
    }
  };

  void help(int place) {
    Seat& seat = seats_[place];
    while (true) {
      State state = State::idle;
      spin_until(
          [&] { return (state = seat.state.load(std::memory_order_relaxed)) != State::idle; });
      if (state == State::dismissed) return;
      if (!seat.take(State::begun)) continue;
      seat.task(seat.data, place);
      seat.state.store(State::idle, std::memory_order_release);
    }
  }

  void share(size_t count, Task task, void* data) {
    for (size_t place = 1; place < count; ++place) {
      seats_[place].task = task;
      seats_[place].data = data;
      seats_[place].state.store(State::posted, std::memory_order_release);
    }
    task(data, 0);
    for (size_t place = 1; place < count; ++place) {
      Seat& seat = seats_[place];
      if (seat.take(State::idle)) task(data, place);
      spin_until([&] { return seat.state.load(std::memory_order_acquire) == State::idle; });
    }
  }

  int threads_;
  const std::function<void(ParallelFor)>& work_;
  std::exception_ptr failure_;
  std::atomic<int> arrivals_ = 0;
  std::array<Seat, most_threads> seats_;
};

}  // namespace

void with_team(ParallelFor pool, int threads, const std::function<void(ParallelFor)>& work) {
  if (pool.run == nullptr || threads < 2 || threads > most_threads) return work(pool);
  Team team(threads, work);
  pool.run(pool.pool, threads, [](void* data, size_t) { static_cast<Team*>(data)->join(); }, &team);
  team.pass_on_failure();
}

}  // namespace layerprof::engine::cpu
