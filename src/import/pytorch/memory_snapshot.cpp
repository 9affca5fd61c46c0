// What torch.cuda.memory._dump_snapshot saves: the allocator's blocks at that moment, and for each
// GPU the last so many things that it did.
#include <algorithm>
#include <utility>

#include "import/pytorch/snapshot_stacks.h"
#include "import/reader.h"

namespace layerprof::import {
namespace {

using profile::MemoryKind;
using profile::Moment;
using profile::ReadLimits;
using Part = SnapshotStacks::Part;

class SnapshotReader {
 public:
  SnapshotReader(const Pickle& pickle, ReadLimits& limits)
      : pickle_(pickle), limits_(limits), stacks_(pickle, profile_, limits) {
    profile_.context.source = profile::source_named("snapshot");
    profile_.context.runtime.name = "PyTorch memory snapshot";
  }

  profile::Profile read() && {
    const Pickle::Id root = pickle_.root();
    const std::span traces = pickle_.items(pickle_.member(root, "device_traces"));
    for (int32_t device = 0; device < std::ssize(traces); ++device)
      read_history(device, traces[device]);
    // torch.cuda.memory_snapshot() gives the segments alone.
    const Pickle::Id segments = pickle_.member(root, "segments");
    for (const Pickle::Id segment : pickle_.items(segments == Pickle::none ? root : segments)) {
      read_segment(segment);
    }
    describe_fullest_device();
    return std::move(profile_);
  }

 private:
  struct Device {
    std::map<int64_t, size_t> alive;  // Rows of the tensors, by address.
    int64_t held = 0;                 // Since the start of the history, as is the next.
    int64_t most_held = 0;
    int64_t earlier = 0;  // The tensors that are older than the history.
    int64_t reserved = 0;
    std::optional<profile::OutOfMemory> failure;
    Moment failed_at;
    int64_t held_at_failure = 0;
    int64_t free_at_failure = 0;
  };

  // Sizes are added up, so an impossible one must not get that far.
  int64_t size_in(Pickle::Id record, std::string_view key) const {
    constexpr int64_t most_bytes = int64_t{1} << 40;
    return std::clamp<int64_t>(pickle_.integer(pickle_.member(record, key)).value_or(0), 0,
                               most_bytes);
  }

  size_t add_tensor(int32_t device, int64_t bytes, const SnapshotStacks::Origin& origin) {
    // In the order of Part. Gradients and optimizer state are corrected if the tensor is freed
    // soon.
    constexpr MemoryKind kinds[] = {MemoryKind::other,       MemoryKind::weights,
                                    MemoryKind::activations, MemoryKind::gradients,
                                    MemoryKind::optimizer,   MemoryKind::other};
    profile_.tensors.push_back({.name = origin.name,
                                .kind = kinds[static_cast<size_t>(origin.part)],
                                .layer = origin.layer,
                                .bytes = bytes,
                                .device = device});
    return profile_.tensors.size() - 1;
  }

  void read_history(int32_t id, Pickle::Id history) {
    if (pickle_.items(history).empty()) return;
    Device& device = devices_[id];
    const Pickle::Id first = pickle_.items(history).front();
    const int64_t start_us = pickle_.integer(pickle_.member(first, "time_us")).value_or(0);
    Moment now;
    for (const Pickle::Id entry : pickle_.items(history)) {
      limits_.count(ReadLimits::events);
      constexpr double most_us = 1e15;
      const double us =
          static_cast<double>(pickle_.integer(pickle_.member(entry, "time_us")).value_or(0)) -
          static_cast<double>(start_us);
      now = {std::max(now.time, 1000 * static_cast<int64_t>(std::clamp(us, 0.0, most_us))),
             now.order + 1};
      const std::string_view action = pickle_.text(pickle_.member(entry, "action"));
      if (action == "alloc") allocate(id, entry, now);
      if (action == "free_completed" || action == "free") release(id, entry, now);
      if (action == "oom") {
        const profile::LayerId layer = stacks_.origin_of(pickle_.member(entry, "frames")).layer;
        device.failure = {size_in(entry, "size"), profile_.strings[profile_.layers[layer].path]};
        device.free_at_failure = size_in(entry, "device_free");
        device.failed_at = now;
        device.held_at_failure = device.held;
      }
    }
  }

  void allocate(int32_t id, Pickle::Id entry, Moment now) {
    Device& device = devices_[id];
    SnapshotStacks::Origin origin = stacks_.origin_of(pickle_.member(entry, "frames"));
    has_stacks_ = has_stacks_ || origin.part != Part::unknown;
    // On a GPU the backward pass has a thread of its own, with no Python on its stack.
    if (has_stacks_ && origin.part == Part::unknown) origin = stacks_.origin_in_backward();
    const size_t row = add_tensor(id, size_in(entry, "size"), origin);
    profile_.tensors[row].start = now;
    device.alive[pickle_.integer(pickle_.member(entry, "addr")).value_or(0)] = row;
    device.held += profile_.tensors[row].bytes;
    device.most_held = std::max(device.most_held, device.held);
    // A library may try a large request, and go on without it.
    constexpr int64_t most_entries_while_failing = 10'000;
    if (device.held > device.held_at_failure ||
        now.order > device.failed_at.order + most_entries_while_failing) {
      device.failure.reset();
    }
  }

  void release(int32_t id, Pickle::Id entry, Moment now) {
    Device& device = devices_[id];
    const auto alive =
        device.alive.find(pickle_.integer(pickle_.member(entry, "addr")).value_or(0));
    if (alive == device.alive.end()) {
      const size_t row = add_tensor(id, size_in(entry, "size"), {});
      profile_.tensors[row].end = now;
      device.earlier += profile_.tensors[row].bytes;
      device.held -= profile_.tensors[row].bytes;
      return;
    }
    profile::Tensor& tensor = profile_.tensors[alive->second];
    device.alive.erase(alive);
    tensor.end = now;
    device.held -= tensor.bytes;
    // The optimizer's state is never freed, and gradients are not freed by the backward pass.
    const Part freer = stacks_.origin_of(pickle_.member(entry, "frames")).part;
    const bool is_in_backward = freer == Part::backward || freer == Part::unknown;
    if (tensor.kind == MemoryKind::optimizer ||
        (tensor.kind == MemoryKind::gradients && is_in_backward)) {
      tensor.kind = MemoryKind::other;
    }
  }

  void read_segment(Pickle::Id segment) {
    const auto id =
        static_cast<int32_t>(pickle_.integer(pickle_.member(segment, "device")).value_or(0));
    Device& device = devices_[id];
    device.reserved += size_in(segment, "total_size");
    auto address =
        static_cast<uint64_t>(pickle_.integer(pickle_.member(segment, "address")).value_or(0));
    limits_.count(ReadLimits::events);
    for (const Pickle::Id block : pickle_.items(pickle_.member(segment, "blocks"))) {
      limits_.count(ReadLimits::events);
      const auto start =
          static_cast<int64_t>(std::exchange(address, address + size_in(block, "size")));
      if (!pickle_.text(pickle_.member(block, "state")).starts_with("active") ||
          device.alive.contains(start)) {
        continue;
      }
      // Before version 2.1 a block's stack was in its history.
      const std::span history = pickle_.items(pickle_.member(block, "history"));
      const SnapshotStacks::Origin& origin =
          stacks_.origin_of(pickle_.member(history.empty() ? block : history.front(), "frames"));
      const int64_t requested = size_in(block, "requested_size");
      const size_t row = add_tensor(id, requested > 0 ? requested : size_in(block, "size"), origin);
      device.earlier += profile_.tensors[row].bytes;
    }
  }

  // What comes after a failure is dropped, and so is what had been freed before it.
  void keep_held_at(int32_t device, Moment moment) {
    std::erase_if(profile_.tensors, [&](const profile::Tensor& tensor) {
      return tensor.device != device || tensor.start > moment ||
             (tensor.end && tensor.end < moment);
    });
    for (profile::Tensor& tensor : profile_.tensors) tensor.start = tensor.end = std::nullopt;
  }

  // The analysis reports on the same GPU.
  void describe_fullest_device() {
    if (devices_.empty()) return;
    const auto& [id, device] = *std::ranges::max_element(devices_, {}, [](const auto& one) {
      return std::pair(one.second.failure.has_value(), one.second.earlier + one.second.most_held);
    });
    if (device.failure) keep_held_at(id, device.failed_at);
    profile::MemoryFacts& facts = profile_.context.memory;
    facts.failure = device.failure;
    if (device.failure) facts.capacity_bytes = device.reserved + device.free_at_failure;
    facts.spare_bytes =
        std::max<int64_t>(device.reserved - device.earlier -
                              (device.failure ? device.held_at_failure : device.most_held),
                          0);
    if (has_stacks_ || profile_.layers.size() > 1) return;
    profile_.context.warnings.push_back(
        {profile::WarningKind::no_layers,
         "The snapshot has no stacks, so its tensors have no owners. Call "
         "torch.cuda.memory._record_memory_history() before the model is made."});
  }

  const Pickle& pickle_;
  ReadLimits& limits_;
  profile::Profile profile_;
  SnapshotStacks stacks_;
  std::map<int32_t, Device> devices_;
  bool has_stacks_ = false;
};

Confidence recognize_memory_snapshot(Input&) { return Confidence::certain; }

Profiles read_memory_snapshot(Input& input) {
  std::string bytes;
  while (const size_t count = input.stream().read(bytes, 1 << 20)) {
    input.limits().count(ReadLimits::text_bytes, count);
  }
  const Pickle pickle(input.name(), std::move(bytes), input.limits());
  Profiles profiles;
  profiles.push_back(SnapshotReader(pickle, input.limits()).read());
  if (profiles.front().tensors.empty()) profiles.clear();
  return profiles;
}

}  // namespace

Reader memory_snapshot_reader() {
  return {Form::pickle, recognize_memory_snapshot, read_memory_snapshot};
}

}  // namespace layerprof::import
