// Runs a chain of convolutions depth first. For each band of the last one's output rows, every
// earlier convolution computes just the new rows that the next one needs. A feature map inside the
// chain is then a short buffer. After each band, the rows that are still needed move to its top.
#include <algorithm>
#include <span>

#include "engine/program.h"
#include "engine/uses.h"

namespace layerprof::engine {
namespace {

constexpr size_t row_axis = 2;
constexpr size_t no_step = SIZE_MAX;
// A band's height is a multiple of this, so that it holds whole Winograd tiles of any size.
constexpr int64_t band_unit = 12;

const ConvShape& shape_of(const Step& step) { return std::get<Convolve>(step.work).shape; }

// A deformable window can read any row, and a window that is all padding belongs to no band.
bool can_be_cut(const Step& step) {
  if (!std::holds_alternative<Convolve>(step.work)) return false;
  const WindowAxis& y = shape_of(step).y;
  return std::get<Convolve>(step.work).offset_groups == 0 && step.output.shape.size() == 4 &&
         step.inputs[0].shape.size() == 4 && std::max(y.pad_before, y.pad_after) < y.span();
}

// For each step, the one before it in a chain: a convolution whose output no other step reads.
std::vector<size_t> find_links(Program& program) {
  const Uses uses(program);
  std::vector<size_t> links;
  for (const Step& step : program.steps) {
    const Step* const producer = uses.private_producer(step.inputs[0]);
    const bool is_link = producer != nullptr && can_be_cut(*producer) && can_be_cut(step);
    links.push_back(is_link ? producer - program.steps.data() : no_step);
  }
  return links;
}

int64_t row_bytes(const View& map) {
  return map.shape[1] * map.shape[3] * map.encoding.element_bytes();
}

// The window for outputs `first` to `end`, over just the input rows that it reaches.
WindowAxis window_of_band(const WindowAxis& whole, int64_t first, int64_t end) {
  const int64_t top = whole.start(first);
  const int64_t bottom = whole.start(end - 1) + whole.span();
  WindowAxis band = whole;
  band.pad_before = std::max<int64_t>(-top, 0);
  band.pad_after = std::max<int64_t>(bottom - whole.input, 0);
  band.input = bottom - top - band.pad_before - band.pad_after;
  band.output = end - first;
  return band;
}

std::shared_ptr<const BandedStep> describe(const Step& whole, const ConvShape& usual_band) {
  return std::make_shared<const BandedStep>(
      BandedStep{whole.inputs[0].shape, whole.output.shape, usual_band});
}

class RowCutter {
 public:
  RowCutter(std::span<const Step* const> chain, int64_t band_bytes) : stages_(chain.size()) {
    int64_t bytes_per_row = 1;  // In the largest inner feature map, per row of the output.
    int64_t scale = 1;
    for (size_t index = chain.size(); index-- > 0;) {
      const WindowAxis& y = shape_of(*chain[index]).y;
      stages_[index] = {.step = chain[index], .scale = scale};
      if (index == 0) break;
      scale *= y.stride;
      bytes_per_row = std::max(bytes_per_row, scale * row_bytes(chain[index]->inputs[0]));
    }
    band_rows_ = std::max<int64_t>(band_bytes / bytes_per_row / band_unit, 1) * band_unit;
    for (Stage& stage : stages_) stage.whole = describe(*stage.step, usual_band(stage));
  }

  // Appends the steps of all bands, and shrinks the inner maps' buffers to what they must hold.
  void cut(std::vector<Buffer>& buffers, std::vector<Step>& steps) && {
    const ConvShape& last = shape_of(*stages_.back().step);
    for (int64_t image = 0; image < last.batch; ++image) {
      for (Stage& stage : stages_) stage.first_held = stage.done = 0;
      while (stages_.back().done < last.y.output) {
        set_goals(std::min(stages_.back().done + band_rows_, last.y.output));
        for (size_t index = 0; index < stages_.size(); ++index) advance(index, image, steps);
      }
    }
    for (const Stage& stage : std::span(stages_).first(stages_.size() - 1)) {
      buffers[stage.step->output.buffer].bytes = stage.most_held * row_bytes(stage.step->output);
    }
  }

 private:
  // A convolution, and the rows of its output.
  struct Stage {
    const Step* step = nullptr;
    int64_t scale = 1;  // How many of its rows make one row of the chain's output.
    std::shared_ptr<const BandedStep> whole;
    int64_t first_held = 0;  // The row at the top of its buffer.
    int64_t done = 0;
    int64_t goal = 0;
    int64_t most_held = 0;
  };

  ConvShape usual_band(const Stage& stage) const {
    ConvShape band = shape_of(*stage.step);
    band.batch = 1;
    if (const int64_t rows = band_rows_ * stage.scale; rows < band.y.output) {
      band.y.pad_before = band.y.pad_after = 0;
      band.y.input = (rows - 1) * band.y.stride + band.y.span();
      band.y.output = rows;
    }
    return band;
  }

  void set_goals(int64_t goal) {
    for (size_t index = stages_.size(); index-- > 0;) {
      stages_[index].goal = goal;
      const WindowAxis& y = shape_of(*stages_[index].step).y;
      goal = std::min(y.start(goal - 1) + y.span(), y.input);
    }
  }

  // Rows of one image. `holder` is the stage whose short buffer the map is, or null if it is whole.
  static View rows_of(const View& map, const Stage* holder, int64_t image, int64_t first,
                      int64_t count) {
    if (holder == nullptr) return sliced(sliced(map, 0, image, 1), row_axis, first, count);
    return sliced(sliced(map, 0, 0, 1), row_axis, first - holder->first_held, count);
  }

  void advance(size_t index, int64_t image, std::vector<Step>& steps) {
    Stage& stage = stages_[index];
    const int64_t rows = stage.goal - stage.done;
    if (rows == 0) return;
    const bool is_last = index + 1 == stages_.size();
    if (!is_last) drop_used_rows(stage, stages_[index + 1], steps);

    Step band = *stage.step;
    band.part_of = stage.whole;
    ConvShape& shape = std::get<Convolve>(band.work).shape;
    const int64_t top = std::max<int64_t>(shape.y.start(stage.done), 0);
    shape.batch = 1;
    shape.y = window_of_band(shape.y, stage.done, stage.goal);
    band.inputs[0] = rows_of(band.inputs[0], index > 0 ? &stages_[index - 1] : nullptr, image, top,
                             shape.y.input);
    for (View& residual : std::span(band.inputs).subspan(1)) {
      residual = rows_of(residual, nullptr, image, stage.done, rows);
    }
    band.output = rows_of(band.output, is_last ? nullptr : &stage, image, stage.done, rows);
    steps.push_back(std::move(band));
    stage.done = stage.goal;
    stage.most_held = std::max(stage.most_held, stage.done - stage.first_held);
  }

  static void drop_used_rows(Stage& stage, const Stage& reader, std::vector<Step>& steps) {
    const int64_t first = std::min(shape_of(*reader.step).y.start(reader.done), stage.done);
    const int64_t kept = stage.done - first;
    if (first - stage.first_held < kept) return;  // The source and the target would overlap.
    const View from = rows_of(stage.step->output, &stage, 0, first, kept);
    stage.first_held = first;
    const View to = rows_of(stage.step->output, &stage, 0, first, kept);
    steps.push_back({.work = Copy{{to}}, .inputs = {from}, .output = to, .part_of = stage.whole});
  }

  std::vector<Stage> stages_;
  int64_t band_rows_;
};

int64_t image_bytes(const View& map) { return row_bytes(map) * map.shape[row_axis]; }

// Cuts along the batch, if a band has room for whole images. Returns false if it has not.
bool cut_batch(std::span<const Step* const> chain, int64_t band_bytes, std::vector<Buffer>& buffers,
               std::vector<Step>& steps) {
  const std::span inner = chain.first(chain.size() - 1);
  int64_t largest = 1;
  for (const Step* const step : inner) largest = std::max(largest, image_bytes(step->output));
  if (largest > band_bytes) return false;
  const int64_t batch = chain.back()->output.shape[0];
  const int64_t images = divide_up(batch, divide_up(batch, band_bytes / largest));

  std::vector<std::shared_ptr<const BandedStep>> wholes;
  for (const Step* const step : chain) {
    ConvShape band = shape_of(*step);
    band.batch = images;
    wholes.push_back(describe(*step, band));
  }
  for (int64_t first = 0; first < batch; first += images) {
    const int64_t count = std::min(images, batch - first);
    for (size_t index = 0; index < chain.size(); ++index) {
      Step& band = steps.emplace_back(*chain[index]);
      band.part_of = wholes[index];
      std::get<Convolve>(band.work).shape.batch = count;
      for (View& input : band.inputs) {
        const bool is_inner = index > 0 && &input == band.inputs.data();
        input = sliced(input, 0, is_inner ? 0 : first, count);
      }
      band.output = sliced(band.output, 0, index < inner.size() ? 0 : first, count);
    }
  }
  for (const Step* const step : inner) {
    buffers[step->output.buffer].bytes = images * image_bytes(step->output);
  }
  return true;
}

}  // namespace

int64_t largest_chained_map_bytes(Program& program) {
  int64_t largest = 0;
  for (const size_t link : find_links(program)) {
    if (link == no_step) continue;
    largest = std::max(largest, program.buffers[program.steps[link].output.buffer].bytes);
  }
  return largest;
}

// A chain takes the place of its last step, where all of its inputs are ready.
void cut_into_bands(Program& program, int64_t band_bytes) {
  std::vector<size_t> links = find_links(program);
  std::vector<bool> is_inner(links.size(), false);
  for (size_t& link : links) {
    if (link == no_step) continue;
    if (program.buffers[program.steps[link].output.buffer].bytes / fewest_bands < band_bytes) {
      link = no_step;
    } else {
      is_inner[link] = true;
    }
  }
  std::vector<Step> steps;
  for (size_t index = 0; index < links.size(); ++index) {
    if (is_inner[index]) continue;
    if (links[index] == no_step) {
      steps.push_back(std::move(program.steps[index]));
      continue;
    }
    std::vector<const Step*> chain;
    for (size_t member = index; member != no_step; member = links[member]) {
      chain.insert(chain.begin(), &program.steps[member]);
    }
    if (!cut_batch(chain, band_bytes, program.buffers, steps)) {
      RowCutter(chain, band_bytes).cut(program.buffers, steps);
    }
  }
  program.steps = std::move(steps);
}

}  // namespace layerprof::engine
