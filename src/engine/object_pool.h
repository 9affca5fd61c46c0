// A pool of objects that a run needs to itself, such as its memory. A run borrows one and gives it
// back, so the pool holds as many as there have been concurrent runs.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

namespace layerprof::engine {

template <typename Object>
class ObjectPool {
 public:
  struct GiveBack {
    ObjectPool* pool;

    void operator()(Object* object) const {
      const std::scoped_lock lock(pool->mutex_);
      pool->idle_.push_back(object);
    }
  };

  using Borrowed = std::unique_ptr<Object, GiveBack>;

  // If none is idle, one is made from `arguments`.
  template <typename... Arguments>
  Borrowed borrow(Arguments&... arguments) {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) {
      idle_.reserve(all_.size() + 1);  // So that giving back cannot fail.
      idle_.push_back(all_.emplace_back(std::make_unique<Object>(arguments...)).get());
    }
    Object* const object = idle_.back();
    idle_.pop_back();
    return {object, GiveBack{this}};
  }

  template <typename Visit>
  void for_each_idle(const Visit& visit) {
    const std::scoped_lock lock(mutex_);
    for (Object* const object : idle_) visit(*object);
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Object>> all_;
  std::vector<Object*> idle_;
};

}  // namespace layerprof::engine
