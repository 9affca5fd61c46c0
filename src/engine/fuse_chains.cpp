// Joins elementwise steps into formulas, and formulas to the matrix products that feed them.
#include <algorithm>
#include <optional>
#include <utility>

#include "engine/program.h"
#include "engine/uses.h"

namespace layerprof::engine {
namespace {

using Kind = Elementwise::Kind;
using Value = Formula::Value;

bool is_float_arithmetic(const Step& step) {
  const auto is_float = [](const View& view) { return view.encoding == Encoding(); };
  return std::holds_alternative<Elementwise>(step.work) && is_float(step.output) &&
         std::ranges::all_of(step.inputs, is_float);
}

// A formula, with the views that its inputs stand for. They all have the shape of its result.
struct Chain {
  explicit Chain(const Step& step) { prepend(step); }

  // Puts the step's operation first. Where the chain read its output, it now uses that result.
  void prepend(const Step& step) {
    std::vector<View> earlier = std::exchange(inputs, {});
    for (Formula::Operation& operation : formula.operations) {
      for (size_t at = 0; at < operand_count(operation.kind); ++at) {
        Value& operand = operation.operands[at];
        if (!operand.is_input) {
          ++operand.index;
        } else {
          const View& view = earlier[operand.index];
          operand = view.buffer == step.output.buffer ? Value{false, 0} : value_of(view);
        }
      }
    }
    Formula::Operation first{std::get<Elementwise>(step.work).kind, {}, step.activation};
    for (size_t at = 0; at < step.inputs.size(); ++at)
      first.operands[at] = value_of(step.inputs[at]);
    formula.operations.insert(formula.operations.begin(), std::move(first));
  }

  Value value_of(const View& view) {
    const auto is_same = [&](const View& input) { return same_elements(input, view); };
    const size_t index = std::ranges::find_if(inputs, is_same) - inputs.begin();
    if (index == inputs.size()) inputs.push_back(view);
    return {true, static_cast<uint8_t>(index)};
  }

  // Calls `visit(operand)` for each operand of each operation.
  template <typename Visit>
  void for_each_operand(const Visit& visit) {
    for (Formula::Operation& operation : formula.operations) {
      for (size_t at = 0; at < operand_count(operation.kind); ++at) visit(operation.operands[at]);
    }
  }

  int count_uses(Value value) {
    int count = 0;
    for_each_operand([&](Value operand) { count += operand == value ? 1 : 0; });
    return count;
  }

  // Turns each product that only a sum reads into a multiply-add.
  void merge_products() {
    std::vector<Formula::Operation>& operations = formula.operations;
    for (size_t index = operations.size(); index-- > 0;) {
      Formula::Operation& sum = operations[index];
      for (size_t side = 0; side < 2 && sum.kind == Kind::add; ++side) {
        const Value term = sum.operands[side];
        if (term.is_input || count_uses(term) != 1) continue;
        const Formula::Operation& product = operations[term.index];
        if (product.kind != Kind::multiply || product.activation.kind != Activation::Kind::none) {
          continue;
        }
        sum.kind = Kind::multiply_add;
        sum.operands = {product.operands[0], product.operands[1], sum.operands[1 - side]};
        for_each_operand([&](Value& operand) {
          if (!operand.is_input && operand.index > term.index) --operand.index;
        });
        operations.erase(operations.begin() + term.index);
        break;
      }
    }
  }

  Formula formula;
  std::vector<View> inputs;
};

// If an epilogue begins by scaling and shifting integer sums by column, the product does that
// itself.
void take_scaling(Chain& chain, const std::vector<View>& inputs, Multiply& work) {
  constexpr Value sums{true, 0};
  Formula::Operation& first = chain.formula.operations.front();
  const auto row_at = [&](size_t operand) -> size_t {
    const Value value = first.operands[operand];
    if (!value.is_input || value == sums) return 0;
    const size_t input = work.first_epilogue_input() + value.index - 1;
    const View& view = inputs[input];
    const auto is_same_along = [&](size_t axis) {
      return view.shape[axis] == 1 || repeats(view, axis);
    };
    return is_same_along(0) && is_same_along(1) && view.strides[2] == 1 ? input : 0;
  };
  if ((first.kind != Kind::multiply && first.kind != Kind::multiply_add) ||
      first.operands[0] != sums || chain.count_uses(sums) != 1 || row_at(1) == 0 ||
      (first.kind == Kind::multiply_add && row_at(2) == 0)) {
    return;
  }
  work.scales_input = row_at(1);
  work.shifts_input = first.kind == Kind::multiply_add ? row_at(2) : 0;
  first.kind = Kind::identity;
  if (first.activation.kind != Activation::Kind::none) return;
  chain.formula.operations.erase(chain.formula.operations.begin());
  chain.for_each_operand([&](Value& operand) {
    if (!operand.is_input)
      operand = operand.index == 0 ? sums : Value{false, static_cast<uint8_t>(operand.index - 1)};
  });
}

class ChainFinder {
 public:
  explicit ChainFinder(Program& program)
      : program_(program), uses_(program), is_merged_(program.steps.size()) {}

  // From the last step backwards, so that each chain is as long as it can be.
  void run() {
    for (size_t index = program_.steps.size(); index-- > 0;) {
      Step& step = program_.steps[index];
      if (!is_merged_[index] && is_float_arithmetic(step)) end_chain_at(step);
    }
    move_leaks_into_products();
    std::erase_if(program_.steps, [&](const Step& step) { return is_merged_[index_of(step)]; });
  }

 private:
  size_t index_of(const Step& step) const { return &step - program_.steps.data(); }

  Step* writer_of(const View& view) const {
    const bool is_inner = program_.buffers[view.buffer].storage == Buffer::Storage::arena;
    return is_inner ? uses_.producer_of(view.buffer) : nullptr;
  }

  // The step whose whole output is this input, element for element, if only the chain reads it.
  Step* private_writer(Chain& chain, size_t input, const View& result) const {
    const View& view = chain.inputs[input];
    Step* const writer = writer_of(view);
    const bool is_private =
        writer != nullptr && laid_out_alike(view, result) &&
        count_elements(view.shape) == count_elements(writer->output.shape) &&
        chain.count_uses({true, static_cast<uint8_t>(input)}) == uses_.readers_of(view.buffer);
    return is_private ? writer : nullptr;
  }

  void merge(const Step& earlier, Step& step) {
    is_merged_[index_of(earlier)] = true;
    step.sources.insert(step.sources.begin(), earlier.sources.begin(), earlier.sources.end());
  }

  // Takes in the latest step that it can, since an earlier one may feed that step too.
  bool extend(Chain& chain, Step& last) {
    const Step* latest = nullptr;
    for (size_t input = 0; input < chain.inputs.size(); ++input) {
      const Step* const writer = private_writer(chain, input, last.output);
      if (writer != nullptr && is_float_arithmetic(*writer) &&
          same_elements(writer->output, chain.inputs[input]) &&
          (latest == nullptr || writer > latest)) {
        latest = writer;
      }
    }
    if (latest == nullptr || chain.formula.operations.size() == Formula::most_operations ||
        chain.inputs.size() + latest->inputs.size() - 1 > Formula::most_inputs) {
      return false;
    }
    chain.prepend(*latest);
    merge(*latest, last);
    return true;
  }

  bool join_product(Chain& chain, size_t input, Step& last) {
    Step* const product = private_writer(chain, input, last.output);
    const auto* const work = product != nullptr ? std::get_if<Multiply>(&product->work) : nullptr;
    if (work == nullptr || count_elements(last.output.shape) == 0) return false;
    const int64_t batch = product->inputs[0].shape[0];
    const int64_t rows = work->window.output;
    const Shape shape = {batch, rows, count_elements(last.output.shape) / (batch * rows)};
    const AxisOrder order = memory_order(last.output);
    std::vector<View> inputs = product->inputs;
    for (size_t other = 0; other < chain.inputs.size(); ++other) {
      if (other == input) continue;
      const std::optional<View> operand = reshaped(transposed(chain.inputs[other], order), shape);
      if (!operand || (operand->strides[2] > 1 && shape[2] > 1)) return false;
      inputs.push_back(*operand);
    }
    chain.for_each_operand([&](Value& operand) {
      if (!operand.is_input || operand.index > input) return;
      operand.index = operand.index == input ? 0 : operand.index + 1;
    });
    Multiply joined = *work;
    if (joined.has_range) take_scaling(chain, inputs, joined);
    joined.epilogue = std::move(chain.formula);
    last.work = std::move(joined);
    last.inputs = std::move(inputs);
    last.activation = {};
    last.op = product->op;
    merge(*product, last);
    return true;
  }

  void end_chain_at(Step& last) {
    Chain chain(last);
    while (extend(chain, last)) {
    }
    const bool is_longer = chain.formula.operations.size() > 1;
    chain.merge_products();
    // The latest product, so that none is delayed past another.
    std::vector<std::pair<const Step*, size_t>> by_writer;
    by_writer.reserve(chain.inputs.size());
    for (size_t input = 0; input < chain.inputs.size(); ++input) {
      if (const Step* const writer = writer_of(chain.inputs[input]))
        by_writer.emplace_back(writer, input);
    }
    std::ranges::sort(by_writer, std::greater<>());
    for (const auto& [writer, input] : by_writer) {
      if (join_product(chain, input, last)) return;
    }
    if (!is_longer) return;
    last.work = std::move(chain.formula);
    last.inputs = std::move(chain.inputs);
    last.activation = {};
  }

  // A LeakyRelu that only products read is applied as they read their rows.
  void move_leaks_into_products() {
    std::vector<std::vector<Step*>> products(program_.buffers.size());
    for (Step& step : program_.steps) {
      const auto* const work = std::get_if<Multiply>(&step.work);
      if (work == nullptr || is_merged_[index_of(step)] || work->window.kernel == 1) continue;
      products[step.inputs[0].buffer].push_back(&step);
    }
    for (const Step& step : program_.steps) {
      const std::vector<Step*>& readers = products[step.output.buffer];
      if (is_merged_[index_of(step)] || readers.empty() || !is_float_arithmetic(step) ||
          std::get<Elementwise>(step.work).kind != Kind::identity ||
          step.activation.kind != Activation::Kind::leaky || writer_of(step.output) == nullptr ||
          std::ssize(readers) != uses_.readers_of(step.output.buffer) ||
          !laid_out_alike(step.inputs[0], step.output)) {
        continue;
      }
      for (Step* const product : readers) {
        std::get<Multiply>(product->work).leak = step.activation.alpha;
        product->inputs[0].buffer = step.inputs[0].buffer;
        product->inputs[0].offset += step.inputs[0].offset;
      }
      merge(step, *readers.front());
    }
  }

  Program& program_;
  Uses uses_;
  std::vector<bool> is_merged_;  // By step.
};

}  // namespace

void fuse_chains(Program& program) { ChainFinder(program).run(); }

}  // namespace layerprof::engine
