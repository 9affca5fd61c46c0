// Attention, and the other steps without weights, under every instruction set, against loops in
// double precision.
#include <algorithm>
#include <limits>
#include <set>

#include "engine/cpu/formula_loop.h"
#include "engine/cpu/rows/steps.h"
#include "engine/cpu/team.h"
#include "engine/row_support.h"

namespace layerprof::engine::cpu {
namespace {

using test::is_near;
using test::Random;

struct Tensor {
  Tensor(Random& random, const Shape& shape, const AxisOrder& order = {})
      : view{0, 0, shape, dense_strides(shape, order.empty() ? row_major(shape.size()) : order)},
        values(random.floats(count_elements(shape))) {}

  float& at(std::initializer_list<int64_t> index) {
    int64_t offset = 0;
    for (size_t axis = 0; axis < index.size(); ++axis) {
      offset += (view.shape[axis] == 1 ? 0 : index.begin()[axis]) * view.strides[axis];
    }
    return values[offset];
  }

  View view;
  std::vector<float> values;
};

// Returns the name of the kernel.
std::string run(const Step& step, const std::vector<const void*>& inputs, Tensor& output,
                const Routines& routines, Random& random) {
  const Machine machine = test::machines_with(routines)[random.between(0, 2)];
  const std::unique_ptr<rows::RowStep> ready = rows::make_step(step, machine);
  ready->run(inputs, output.values.data(),
             test::Workers(machine.threads, ready->scratch_bytes(), ready->shared_scratch_bytes())
                 .threads);
  return std::string(ready->name());
}

// Tensors are [batch, group, head in the group, row, column].
struct Attention {
  explicit Attention(Random& random)
      : shape{random.pick({1, 2}), random.pick({1, 2}), random.pick({1, 3}),
              random.pick({1, 1, 3, 17, 70}), random.pick({5, 16, 32})},
        count(shape[3] + random.pick({0, 1, 80, shape[3] == 1 ? 600 : 7})),
        queries(random, shape, {0, 3, 1, 2, 4}),
        keys(random, {shape[0], shape[1], 1, count, shape[4]},
             random.one_in(5) ? AxisOrder{0, 1, 2, 4, 3} : row_major(5)),
        values(random, {shape[0], shape[1], 1, count, random.pick({shape[4], 16})},
               {0, 3, 1, 2, 4}),
        work{.scale = random.one_in(4) ? 9.0F : 0.4F,
             .is_causal = random.one_in(2),
             .zeroes_invalid_rows = random.one_in(2)} {
    for (int64_t item = 0; item < shape[0] && work.is_causal; ++item) {
      const int64_t before = random.between(0, count - shape[3]);
      work.sequences.push_back({before + shape[3], before});
      work.window = random.pick({0, 0, 4});
    }
    if (!random.one_in(4)) draw_mask(random);
  }

  // Rows are padded at either end, have holes or biases, or are wholly masked.
  void draw_mask(Random& random) {
    mask.emplace(random,
                 Shape{shape[0], random.pick({1, shape[1]}), 1, random.pick({1, shape[3]}), count});
    const float masked = random.one_in(2) ? -INFINITY : std::numeric_limits<float>::lowest();
    const bool has_biases = random.one_in(3);
    for (auto row = mask->values.begin(); row != mask->values.end(); row += count) {
      if (!has_biases) std::fill_n(row, count, 0.0F);
      std::fill_n(row, random.pick({0, 0, random.between(0, count), count}), masked);
      std::fill(row + random.pick({count, random.between(0, count)}), row + count, masked);
      if (random.one_in(4)) row[random.between(0, count - 1)] = masked;
    }
  }

  std::vector<double> expected(int64_t item, int64_t group, int64_t head, int64_t query) {
    const int64_t end = work.is_causal ? work.sequences[item].first_query + query + 1 : count;
    const int64_t first = work.window > 0 ? std::max<int64_t>(end - work.window, 0) : 0;
    std::vector<double> scores(end, -HUGE_VAL);
    for (int64_t key = first; key < end; ++key) {
      double sum = 0;
      for (int64_t at = 0; at < shape[4]; ++at) {
        sum += static_cast<double>(queries.at({item, group, head, query, at})) *
               keys.at({item, group, 0, key, at});
      }
      scores[key] = sum * work.scale + (mask ? mask->at({item, group, head, query, key}) : 0);
    }
    const double highest = std::ranges::max(scores);
    std::vector<double> result(values.view.shape[4]);
    if (std::isinf(highest) && work.zeroes_invalid_rows) return result;
    double total = 0;
    for (double& score : scores) total += score = std::exp(score - highest);
    for (int64_t key = 0; key < end; ++key) {
      for (int64_t at = 0; at < std::ssize(result); ++at)
        result[at] += scores[key] / total * values.at({item, group, 0, key, at});
    }
    return result;
  }

  Shape shape;
  int64_t count;
  Tensor queries;
  Tensor keys;
  Tensor values;
  std::optional<Tensor> mask;
  Attend work;
};

TEST(Attention, AgreesWithItsDefinition) {
  Random random(30);
  for (const Routines* const routines : supported_routines()) {
    std::set<std::string> kernels;
    for (int repeat = 0; repeat < 40; ++repeat) {
      Attention one(random);
      const auto of_heads = [&](int64_t rows, int64_t columns) {
        return Shape{one.shape[0], one.shape[1], one.shape[2], rows, columns};
      };
      const int64_t size = one.values.view.shape[4];
      Tensor output(random, of_heads(one.shape[3], size), {0, 3, 1, 2, 4});
      Step step{
          .work = one.work,
          .inputs = {one.queries.view, broadcast(one.keys.view, of_heads(one.count, one.shape[4])),
                     broadcast(one.values.view, of_heads(one.count, size))},
          .output = output.view};
      std::vector<const void*> inputs = {one.queries.values.data(), one.keys.values.data(),
                                         one.values.values.data()};
      if (one.mask) {
        step.inputs.push_back(broadcast(one.mask->view, of_heads(one.shape[3], one.count)));
        inputs.push_back(one.mask->values.data());
      }
      kernels.insert(run(step, inputs, output, *routines, random));
      for (int64_t row = 0; row < count_elements(of_heads(one.shape[3], 1)); ++row) {
        const int64_t query = row % one.shape[3];
        const int64_t head = row / one.shape[3] % one.shape[2];
        const int64_t group = row / one.shape[3] / one.shape[2] % one.shape[1];
        const int64_t item = row / one.shape[3] / one.shape[2] / one.shape[1];
        const std::vector<double> expected = one.expected(item, group, head, query);
        for (int64_t at = 0; at < size; ++at) {
          ASSERT_TRUE(is_near(output.at({item, group, head, query, at}), expected[at], 2e-5))
              << routines->name << ", case " << repeat << ", row " << row;
        }
      }
    }
    EXPECT_EQ(kernels.size(), 2);
  }
}

// Calls `check(routines, random)` several times for each instruction set.
void for_each_case(const std::function<void(const Routines&, Random&)>& check) {
  Random random(31);
  for (const Routines* const routines : supported_routines()) {
    SCOPED_TRACE(routines->name);
    for (int repeat = 0; repeat < 12; ++repeat) check(*routines, random);
  }
}

TEST(RowSteps, SoftmaxAndNormalisationAgreeWithTheirDefinitions) {
  for_each_case([](const Routines& routines, Random& random) {
    const int64_t count = random.pick({1, 3, 16, 37, 200});
    Tensor input(random, {random.pick({1, 60}), count});
    Tensor scales(random, {count});
    Tensor shifts(random, {count});
    for (float& value : input.values) value = 20 + 8 * value;
    const Normalise work{count, 1e-3F, random.one_in(2), true, random.one_in(2)};
    Tensor weights = input;
    Tensor normal = input;
    run({.work = Softmax{count}, .inputs = {input.view}}, {input.values.data()}, weights, routines,
        random);
    run({.work = work, .inputs = {input.view}},
        {input.values.data(), scales.values.data(), shifts.values.data()}, normal, routines,
        random);
    for (int64_t row = 0; row < input.view.shape[0]; ++row) {
      double total = 0;
      double mean = 0;
      double variance = 0;
      for (int64_t at = 0; at < count; ++at) total += std::exp(double{input.at({row, at})});
      for (int64_t at = 0; at < count && work.subtracts_mean; ++at)
        mean += input.at({row, at}) / static_cast<double>(count);
      for (int64_t at = 0; at < count; ++at)
        variance += std::pow(input.at({row, at}) - mean, 2) / static_cast<double>(count);
      for (int64_t at = 0; at < count; ++at) {
        const double x = input.at({row, at});
        ASSERT_TRUE(is_near(weights.at({row, at}), std::exp(x) / total, 1e-6));
        const double scaled = (x - mean) / std::sqrt(variance + work.epsilon) * scales.values[at];
        ASSERT_TRUE(
            is_near(normal.at({row, at}), scaled + (work.has_shift ? shifts.values[at] : 0), 3e-5));
      }
    }
  });
}

TEST(RowSteps, MomentsKeepTheirDigitsBesideALargeMean) {
  for_each_case([](const Routines& routines, Random& random) {
    const Shape shape = {random.pick({1, 2}), random.pick({2, 64, 333}), random.pick({8, 19, 48})};
    Tensor input(random, shape);
    for (float& value : input.values) value += 100;
    Tensor output(random, {shape[0], 2, shape[2]});
    run({.work = ColumnMoments{1e-2F}, .inputs = {input.view}}, {input.values.data()}, output,
        routines, random);
    for (int64_t at = 0; at < shape[0] * shape[2]; ++at) {
      const auto rows = static_cast<double>(shape[1]);
      double mean = 0;
      double variance = 0;
      for (int64_t row = 0; row < shape[1]; ++row)
        mean += input.at({at / shape[2], row, at % shape[2]}) / rows;
      for (int64_t row = 0; row < shape[1]; ++row)
        variance += std::pow(input.at({at / shape[2], row, at % shape[2]}) - mean, 2) / rows;
      ASSERT_TRUE(is_near(output.at({at / shape[2], 0, at % shape[2]}), mean, 1e-4));
      ASSERT_TRUE(is_near(output.at({at / shape[2], 1, at % shape[2]}),
                          1 / std::sqrt(variance + 1e-2), 1e-4));
    }
  });
}

TEST(RowSteps, BatchesAreMultipliedInAnyLayout) {
  for_each_case([](const Routines& routines, Random& random) {
    const int64_t rows = random.pick({1, 7, 200});
    const int64_t depth = random.pick({0, 1, 9, rows < 100 ? 530 : 20});
    const int64_t columns = random.pick({1, 16, 70});
    const auto any_order = [&] {
      AxisOrder order = row_major(3);
      for (int64_t turns = random.between(0, 5); turns > 0; --turns)
        std::ranges::next_permutation(order);
      return order;
    };
    Tensor left(random, {2, rows, depth}, any_order());
    Tensor right(random, {2, depth, columns}, any_order());
    Tensor output(random, {2, rows, columns}, {1, 0, 2});
    run({.work = MultiplyBatches{}, .inputs = {left.view, right.view}, .output = output.view},
        {left.values.data(), right.values.data()}, output, routines, random);
    for (int64_t at = 0; at < 2 * rows * columns; at += 3) {
      const int64_t item = at / columns / rows;
      const int64_t row = at / columns % rows;
      double sum = 0;
      for (int64_t term = 0; term < depth; ++term)
        sum += double{left.at({item, row, term})} * right.at({item, term, at % columns});
      ASSERT_TRUE(is_near(output.at({item, row, at % columns}), sum, 1e-4));
    }
  });
}

TEST(RowSteps, RotationTurnsEachPairByItsPositionsAngle) {
  for_each_case([](const Routines& routines, Random& random) {
    const int64_t pairs = random.pick({3, 8});
    Tensor input(random, {2, 3, 4, 16}, {0, 2, 1, 3});
    Tensor cosines(random, {9, pairs});
    Tensor sines(random, {9, pairs});
    Rotate work{.is_interleaved = random.one_in(2)};
    for (int token = 0; token < 8; ++token) work.positions.push_back(random.between(0, 8));
    Tensor output(random, input.view.shape);
    run({.work = work, .inputs = {input.view, cosines.view, sines.view}, .output = output.view},
        {input.values.data(), cosines.values.data(), sines.values.data()}, output, routines,
        random);
    for (int64_t at = 0; at < std::ssize(output.values); ++at) {
      const auto element = [&](int64_t index) -> double {
        return input.at({at / 192, at / 64 % 3, at / 16 % 4, index});
      };
      const int64_t own = at % 16;
      double expected = element(own);
      if (own < 2 * pairs) {
        const bool is_second = work.is_interleaved ? own % 2 == 1 : own >= pairs;
        const int64_t distance = work.is_interleaved ? 1 : pairs;
        const int64_t angle = work.positions[at / 192 * 4 + at / 16 % 4] * pairs +
                              (work.is_interleaved ? own / 2 : own % pairs);
        expected =
            expected * cosines.values[angle] +
            (is_second ? element(own - distance) : -element(own + distance)) * sines.values[angle];
      }
      ASSERT_TRUE(is_near(output.values[at], expected, 1e-6));
    }
  });
}

TEST(Functions, AgreeWithTheCLibrary) {
  using Kind = Activation::Kind;
  std::vector<float> inputs = Random(32).floats(3000);
  for (size_t at = 0; at < inputs.size(); ++at)
    inputs[at] *= std::array{0.01F, 1.0F, 7.0F, 80.0F, 5e4F}[at / 600];
  inputs.insert(inputs.end(), {0, 0.5F, 2.5F, 1e-40F, 1e12F, -1e12F, INFINITY, NAN});
  std::vector<float> outputs(inputs.size());
  for (const Routines* const routines : supported_routines()) {
    for (int kind = static_cast<int>(Kind::gelu); kind <= static_cast<int>(Kind::is_not_zero);
         ++kind) {
      const Activation function{static_cast<Kind>(kind), 1.7F};
      routines->activate(function, 0, {inputs.data()}, {outputs.data(), 0, 1, std::ssize(inputs)});
      for (size_t at = 0; at < inputs.size(); ++at) {
        const double expected = evaluate(function, inputs[at]);
        // Without a fused multiply-add, the reduction of a large angle is less exact.
        const bool is_angle = function.kind == Kind::sin || function.kind == Kind::cos;
        const double slack = is_angle && routines->name == "sse2" ? 1e-5 : 5e-7;
        ASSERT_TRUE(is_near(outputs[at], expected, slack + 1e-6 * std::abs(expected)))
            << routines->name << ", function " << kind << " of " << inputs[at];
      }
    }
  }
}

TEST(Functions, AFormulaIsItsOperationsInTurn) {
  for_each_case([](const Routines& routines, Random& random) {
    using Kind = Elementwise::Kind;
    constexpr Kind kinds[] = {Kind::identity,     Kind::add,     Kind::subtract, Kind::multiply,
                              Kind::multiply_add, Kind::minimum, Kind::maximum,  Kind::select};
    const int64_t rows = random.pick({1, 9});
    const int64_t columns = random.pick({3, 200, 1700});
    std::array<Tensor, 3> inputs = {Tensor(random, {rows, columns}), Tensor(random, {1, columns}),
                                    Tensor(random, {rows, 1})};
    Formula formula;
    for (int64_t index = 0, count = random.between(1, Formula::most_operations); index < count;
         ++index) {
      Formula::Operation& operation = formula.operations.emplace_back(
          Formula::Operation{kinds[random.between(0, 7)], {}, {Activation::Kind::clamp, -1, 1}});
      for (Formula::Value& operand : operation.operands) {
        operand.is_input = index == 0 || random.one_in(3);
        operand.index = static_cast<uint8_t>(random.between(0, operand.is_input ? 2 : index - 1));
      }
      if (operation.kind == Kind::select)
        operation.operands[0] = {};  // Rounding must not decide it.
    }
    Tensor output = inputs[0];  // It is computed in place.
    const std::array<Operand, 3> operands = {{{output.values.data(), columns},
                                              {inputs[1].values.data()},
                                              {inputs[2].values.data(), 1, true}}};
    FormulaLoop(formula).run(routines, operands, {output.values.data(), columns, rows, columns});
    for (int64_t at = 0; at < rows * columns; at += 7) {
      std::vector<double> results;
      for (const Formula::Operation& operation : formula.operations) {
        std::array<double, 3> values{};
        std::ranges::transform(operation.operands, values.begin(), [&](Formula::Value operand) {
          return operand.is_input ? inputs[operand.index].at({at / columns, at % columns})
                                  : results[operand.index];
        });
        results.push_back(std::clamp(evaluate(operation.kind, values), -1.0, 1.0));
      }
      ASSERT_TRUE(is_near(output.values[at], results.back(), 1e-5));
    }
  });
}

TEST(Team, DoesEachItemOnceWhateverThreadsThePoolHas) {
  for (const ParallelFor pool : {test::fresh_threads(), test::one_thread()}) {
    std::vector<int> counts(50);
    with_team(pool, 3, [&](ParallelFor team) {
      for (int loop = 0; loop < 200; ++loop) {
        Threads{team, 3}.for_each(1 + loop % 50, [&](int64_t item) { ++counts[item]; });
      }
    });
    for (int item = 0; item < 50; ++item) EXPECT_EQ(counts[item], 4 * (50 - item));
    EXPECT_THROW(with_team(pool, 3, [](ParallelFor) { throw std::runtime_error("stopped"); }),
                 std::runtime_error);
  }
}

}  // namespace
}  // namespace layerprof::engine::cpu
