#include "engine/engine.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "engine/claim.h"
#include "engine/operators/operators.h"

namespace layerprof::engine {
namespace {

// Programs share their packed weights, so each is small. Still, a service that keeps seeing new
// image sizes must not keep them all.
constexpr size_t most_cached_shapes = 32;

// A shape's runs are reported to the compiler this many at a time. So only a shape that keeps
// coming back can have the weights packed again.
constexpr int64_t runs_per_report = 16;
// In some sessions no shape ever comes back that often. After this many shapes, a sample of the new
// ones is reported too, or an untypical first shape would decide the layouts for ever.
constexpr int64_t shapes_before_sampling = 1000;

}  // namespace

Engine::Engine(graph::Graph graph, const Settings& settings, Backend& backend)
    : graph_(std::move(graph)),
      settings_(settings),
      backend_(backend),
      compiler_(backend.make_compiler(settings)) {
  std::vector<graph::NodeId> nodes(graph_.nodes.size());
  std::iota(nodes.begin(), nodes.end(), 0);
  key_ = group_key(graph_, nodes);
  decode_constants(graph_);
}

void Engine::prepare_fixed_shapes() {
  std::vector<InputTensor> inputs;
  for (const graph::TensorId id : graph_.inputs) {
    const graph::Tensor& tensor = graph_.tensors[id];
    if (!tensor.has_concrete_shape() || is_used_as(tensor.type, ElementUse::size)) return;
    inputs.push_back({*tensor.shape});
  }
  try {
    free_packed_constants(find_or_compile(inputs)->executable->program());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // A model's declared shapes can be wrong. If they are right, the first run reports the error.
  }
}

void Engine::free_packed_constants(const Program& program) {
  std::set<const void*> packed;
  for (const Step& step : program.steps) {
    const auto* const work = std::get_if<Convolve>(&step.work);
    if (work == nullptr) continue;
    if (work->shape.output_count() == 0) return;  // Its weights have not been packed.
    packed.insert(work->weights.data);
  }
  if (!compiler_->stop_reading_weights()) return;

  std::vector<bool> has_other_use(graph_.tensors.size());
  for (const graph::TensorId id : graph_.outputs) has_other_use[id] = true;
  for (const graph::Node& node : graph_.nodes) {
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      if (node.inputs[index] != graph::no_tensor && !takes_weights_at(node, index)) {
        has_other_use[node.inputs[index]] = true;
      }
    }
  }
  for (graph::TensorId id = 0; id < graph_.tensor_count(); ++id) {
    std::string& data = graph_.tensors[id].data;
    if (!has_other_use[id] && packed.contains(data.data())) std::string().swap(data);
  }
}

std::span<const int64_t> Engine::integers_of(std::span<const InputTensor> inputs,
                                             size_t index) const {
  if (!is_used_as(graph_.tensors[graph_.inputs[index]].type, ElementUse::size)) return {};
  size_t count = 1;
  for (const int64_t size : inputs[index].shape) count *= size;
  return {static_cast<const int64_t*>(inputs[index].data), count};
}

std::shared_ptr<Engine::Compiled> Engine::find_cached(std::span<const InputTensor> inputs) {
  const auto matches = [&](const std::shared_ptr<Compiled>& cached) {
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (!std::ranges::equal(cached->inputs[index].shape, inputs[index].shape) ||
          !std::ranges::equal(cached->inputs[index].integers, integers_of(inputs, index))) {
        return false;
      }
    }
    return true;
  };
  const std::scoped_lock lock(cache_mutex_);
  const auto found = std::ranges::find_if(cache_, matches);
  if (found == cache_.end()) return nullptr;
  std::rotate(cache_.begin(), found, found + 1);
  return cache_.front();
}

BandProblem Engine::apply_bands(Program& program, const std::vector<InputSignature>& inputs) const {
  BandProblem problem{key_};
  for (const InputSignature& input : inputs) problem.key += ' ' + graph::format_shape(input.shape);
  const std::optional<int64_t> usual = backend_.band_bytes();
  if (!usual) return problem;
  problem.largest_map_bytes = largest_chained_map_bytes(program);
  const auto planned = settings_.plan.bands.find(problem.key);
  const int64_t bytes = settings_.band_bytes.value_or(
      planned != settings_.plan.bands.end() ? planned->second : *usual);
  if (bytes > 0) cut_into_bands(program, bytes);
  return problem;
}

std::shared_ptr<Engine::Compiled> Engine::find_or_compile(std::span<const InputTensor> inputs) {
  if (auto cached = find_cached(inputs)) return cached;
  const std::scoped_lock compiling(compiler_mutex_);
  if (auto cached = find_cached(inputs)) return cached;

  auto compiled = std::make_shared<Compiled>();
  for (size_t index = 0; index < inputs.size(); ++index) {
    const std::span<const int64_t> shape = inputs[index].shape;
    const std::span<const int64_t> integers = integers_of(inputs, index);
    compiled->inputs.push_back({{shape.begin(), shape.end()}, {integers.begin(), integers.end()}});
  }
  Program program = lower(graph_, compiled->inputs);
  if (settings_.fuses) fuse(program);
  tabulate(program, settings_.fuses);
  compiled->bands = apply_bands(program, compiled->inputs);
  compiled->executable = compiler_->compile(std::move(program));
  ++compiled_shapes_;
  if (compiled_shapes_ > shapes_before_sampling && compiled_shapes_ % runs_per_report == 0) {
    compiled->runs = runs_per_report - 1;
  }

  const std::scoped_lock lock(cache_mutex_);
  if (cache_.size() == most_cached_shapes) cache_.pop_back();
  cache_.insert(cache_.begin(), compiled);
  return compiled;
}

bool Engine::count_run(Compiled& compiled) {
  if (++compiled.runs % runs_per_report != 0) return false;
  const std::unique_lock compiling(compiler_mutex_, std::try_to_lock);
  if (!compiling || !compiler_->count_runs(*compiled.executable, runs_per_report)) return false;
  const std::scoped_lock lock(cache_mutex_);
  cache_.clear();
  return true;
}

void Engine::run(Caller& caller, ParallelFor parallel_for) {
  const auto lists = lists_.borrow();
  lists->inputs.clear();
  lists->input_data.clear();
  for (size_t index = 0; index < graph_.inputs.size(); ++index) {
    lists->input_data.push_back(lists->inputs.emplace_back(caller.input(index)).data);
  }
  std::shared_ptr<Compiled> compiled = find_or_compile(lists->inputs);
  if (count_run(*compiled)) {
    compiled.reset();  // Frees the old packed weights before the new ones are made.
    compiled = find_or_compile(lists->inputs);
  }
  const Executable& executable = *compiled->executable;

  lists->outputs.clear();
  for (const Output& output : executable.program().outputs) {
    lists->outputs.push_back(caller.output(lists->outputs.size(), output.shape));
    std::ranges::copy(output.integers, static_cast<int64_t*>(lists->outputs.back()));
  }
  const bool is_timed = caller.wants_times();
  lists->times.assign(is_timed ? executable.labels().size() : 0, {});
  executable.run(
      {lists->input_data, lists->outputs, parallel_for, lists->times, caller.stop_flag()});
  if (is_timed) caller.take_times(executable.labels(), lists->times, compiled->bands);
}

}  // namespace layerprof::engine
