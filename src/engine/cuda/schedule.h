// All that one run of a program does on a GPU, and where its data lies. Making it needs no GPU.
#pragma once

#include <vector>

#include "engine/backend.h"
#include "engine/cuda/launch.h"
#include "engine/cuda/target.h"

namespace layerprof::engine::cuda {

// A run has one block of the device's memory: the arena, then the inputs and outputs, then scratch.
// Its block of pinned memory mirrors the middle part.
class Schedule {
 public:
  struct Transfer {
    size_t index;    // Of the input or the output.
    int64_t offset;  // In the pinned block.
    int64_t bytes;
  };

  struct Task {
    const Step* step;
    Choice choice;  // Of a convolution.
  };

  // Throws Error if a tensor is too large for the kernels.
  Schedule(Program program, const Target& target, const Settings& settings);
  Schedule(const Schedule&) = delete;
  Schedule& operator=(const Schedule&) = delete;

  const Program& program() const { return program_; }
  const std::vector<Transfer>& uploads() const { return uploads_; }
  const std::vector<Task>& tasks() const { return tasks_; }
  const std::vector<Transfer>& downloads() const { return downloads_; }
  // In order: the copies to pinned memory, the uploads, the tasks, the downloads, the graph's
  // launch, and the copies from pinned memory.
  const std::vector<StepLabel>& labels() const { return labels_; }

  int64_t mirror_offset() const { return round_up(program_.arena_bytes, alignment_bytes); }
  int64_t pinned_bytes() const { return pinned_bytes_; }
  int64_t scratch_offset() const { return mirror_offset() + pinned_bytes_; }
  int64_t device_bytes() const { return scratch_offset() + scratch_bytes_; }

  // These outlive a run, and are uploaded once.
  std::vector<std::byte> program_constants() const;
  std::vector<std::byte> constants_of(const Task& task) const;

  std::vector<std::byte*> buffer_addresses(std::byte* block, std::byte* program_constants) const;
  std::vector<Launch> launches_of(const Task& task, const Places& places) const;

 private:
  void place_buffers();
  void add_task(const Step& step, const Settings& settings);
  void label_all();
  StepLabel describe(const Task& task) const;

  Program program_;
  Target target_;
  std::vector<int64_t> offsets_;  // Of each buffer outside the arena, in the block of its kind.
  std::vector<Transfer> uploads_;
  std::vector<Task> tasks_;
  std::vector<Transfer> downloads_;
  std::vector<StepLabel> labels_;
  int64_t pinned_bytes_ = 0;
  int64_t scratch_bytes_ = 0;
  int64_t constant_bytes_ = 0;
};

}  // namespace layerprof::engine::cuda
