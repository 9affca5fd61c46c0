#include "engine/cpu/rows/product_step.h"

#include <fmt/format.h>

#include "engine/cpu/candidates.h"
#include "engine/cpu/formula_loop.h"
#include "engine/cpu/rows/products.h"
#include "engine/cpu/rows/routines.h"
#include "engine/window.h"

namespace layerprof::engine::cpu::rows {
namespace {

class KernelStep : public RowStep {
 public:
  KernelStep(const Step& of, const PackedMatrix& matrix, std::unique_ptr<const Kernel> kernel)
      : step_(of), matrix_(matrix), kernel_(std::move(kernel)) {}

  std::string_view name() const override { return "product"; }
  int64_t scratch_bytes() const override { return kernel_->scratch_bytes(); }

 protected:
  const Step& step() const { return step_; }

  void multiply(const void* input, const RowOperands& rows, void* output,
                const Threads& threads) const {
    kernel_->run({.input = input,
                  .packed_weights = matrix_.weights,
                  .bias = matrix_.bias.empty() ? nullptr : matrix_.bias.data(),
                  .output = output,
                  .rows = rows},
                 threads);
  }

 private:
  const Step& step_;
  const PackedMatrix& matrix_;
  std::unique_ptr<const Kernel> kernel_;
};

class MultiplyStep final : public KernelStep {
 public:
  using KernelStep::KernelStep;

  void run(Inputs inputs, void* output, const Threads& threads) const override {
    std::array<RowOperands::Input, Formula::most_inputs> others;
    size_t count = 0;
    for (size_t index = work_.first_epilogue_input(); index < inputs.size(); ++index) {
      const Shape& strides = step().inputs[index].strides;
      others[count++] = {floats(inputs[index]), strides[0], strides[1], strides[2] == 0};
    }
    const auto optional = [&](size_t index) { return index > 0 ? floats(inputs[index]) : nullptr; };
    multiply(inputs[0],
             {.range = optional(work_.has_range ? 1 : 0),
              .leak = work_.leak,
              .epilogue = work_.epilogue.operations.empty() ? nullptr : &epilogue_,
              .inputs = std::span(others).first(count),
              .scales = optional(work_.scales_input),
              .shifts = optional(work_.shifts_input)},
             output, threads);
  }

 private:
  const Multiply& work_ = std::get<Multiply>(step().work);
  FormulaLoop epilogue_{work_.epilogue};
};

// The epilogue's inputs are the product, the residual and the slopes.
Formula epilogue_of(const Convolve& work, const Activation& activation) {
  using Kind = Elementwise::Kind;
  const bool has_slopes = activation.kind == Activation::Kind::leaky_slopes;
  Formula formula;
  if (work.residual) formula.operations.push_back({Kind::add, {{{true, 0}, {true, 1}}}});
  if (has_slopes) {
    formula.operations.push_back({Kind::prelu, {{{!work.residual, 0}, {true, 2}}}});
  } else if (activation.kind != Activation::Kind::none) {
    if (!work.residual) formula.operations.emplace_back();
    formula.operations.back().activation = activation;
  }
  return formula;
}

class ImageStep final : public KernelStep {
 public:
  using KernelStep::KernelStep;

  void run(Inputs inputs, void* output, const Threads& threads) const override {
    const std::array<RowOperands::Input, 2> others = {
        {{floats(inputs.back()), 0, work_.residual ? work_.shape.out_channels : 0},
         {step().activation.slopes.data()}}};
    multiply(inputs[0],
             {.epilogue = formula_.operations.empty() ? nullptr : &epilogue_,
              .inputs = std::span(others).first(step().activation.slopes.empty() ? 1 : 2),
              .image = reads_in_order(work_.shape) ? nullptr : &work_.shape},
             output, threads);
  }

 private:
  const Convolve& work_ = std::get<Convolve>(step().work);
  Formula formula_ = epilogue_of(work_, step().activation);
  FormulaLoop epilogue_{formula_};
};

}  // namespace

std::unique_ptr<RowStep> make_product(const Step& step, const PackedMatrix& matrix,
                                      const Settings& settings, const Machine& machine,
                                      StepLabel& label) {
  const cpu::Routines& routines = *machine.routines;
  const auto* const work = std::get_if<Multiply>(&step.work);
  MatrixProduct problem = matrix.problem;
  if (work != nullptr) {
    problem.batch = step.inputs[0].shape[0];
    problem.window = work->window;
    label.owner = work->owner;
  } else {
    problem.window.input = problem.window.output =
        std::get<Convolve>(step.work).shape.output_pixels();
  }
  label.problem = problem.typical();
  const std::optional<Choice> planned = settings.planned_choice(
      *label.problem,
      [&](const Choice& choice) { return make_kernel(problem, choice, routines) != nullptr; });
  const Choice choice = planned ? *planned : usual_choice(problem, machine);
  std::unique_ptr<const Kernel> kernel = make_kernel(problem, choice, routines);
  label.arithmetic = problem.arithmetic;
  label.kernel =
      fmt::format("{}_{}_{}", name_of(problem.arithmetic), choice.algorithm,
                  multiplied_bits(problem.arithmetic) == 32 ? routines.name : routines.rows->name);
  label.skips_arithmetic = kernel->skips_arithmetic();
  label.memory.packed_weight_bytes = matrix.bytes;
  if (work != nullptr) return std::make_unique<MultiplyStep>(step, matrix, std::move(kernel));
  return std::make_unique<ImageStep>(step, matrix, std::move(kernel));
}

}  // namespace layerprof::engine::cpu::rows
