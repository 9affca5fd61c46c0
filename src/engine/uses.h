// Which step writes each buffer and how many read it, for the passes that merge steps.
#pragma once

#include <vector>

#include "engine/program.h"

namespace layerprof::engine {

class Uses {
 public:
  // No steps may be added to or removed from `program` meanwhile.
  explicit Uses(Program& program)
      : program_(program),
        producers_(program.buffers.size(), nullptr),
        readers_(program.buffers.size(), 0) {
    for (Step& step : program.steps) {
      producers_[step.output.buffer] = &step;
      for (const View& input : step.inputs) ++readers_[input.buffer];
    }
  }

  // Null if no step writes the buffer, or if it was added later.
  Step* producer_of(BufferId buffer) const {
    return buffer < std::ssize(producers_) ? producers_[buffer] : nullptr;
  }

  int readers_of(BufferId buffer) const { return readers_[buffer]; }

  // The step whose whole output is this input, if nothing else reads that output.
  Step* private_producer(const View& input) const {
    Step* const producer = producers_[input.buffer];
    const bool is_private = producer != nullptr && readers_[input.buffer] == 1 &&
                            program_.buffers[input.buffer].storage == Buffer::Storage::arena &&
                            same_elements(producer->output, input) &&
                            producer->output.encoding == input.encoding;
    return is_private ? producer : nullptr;
  }

  // Notes that `step` now does the work of its private producer too.
  void merge(const Step& producer, Step& step) {
    producers_[producer.output.buffer] = nullptr;
    step.sources.insert(step.sources.begin(), producer.sources.begin(), producer.sources.end());
  }

  void forget_reader(const View& input) { --readers_[input.buffer]; }

  void erase_merged_steps() {
    std::erase_if(program_.steps,
                  [&](const Step& step) { return producers_[step.output.buffer] == nullptr; });
  }

 private:
  Program& program_;
  std::vector<Step*> producers_;  // By buffer; null once the step has been merged.
  std::vector<int> readers_;
};

}  // namespace layerprof::engine
