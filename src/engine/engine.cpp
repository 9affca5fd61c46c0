#include "engine/engine.h"

#include <algorithm>
#include <set>
#include <utility>

#include "engine/claim.h"
#include "engine/operators/convolutions.h"
#include "engine/operators/matrices.h"
#include "engine/operators/operators.h"
#include "engine/rewrite/rewrite.h"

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

Engine::Engine(graph::Graph graph, const Settings& settings, Backend& backend,
               const LentConstants& lent)
    : graph_(std::move(graph)),
      key_(group_key(graph_)),
      settings_(settings),
      backend_(backend),
      compiler_(backend.make_compiler(settings)) {
  if (backend.device() == DeviceKind::cpu) rewrite(graph_, settings.fuses);
  take_constants(lent);
}

void Engine::take_constants(const LentConstants& lent) {
  std::vector<bool> is_kept(graph_.tensors.size(), settings_.try_precision != nullptr);
  for (const graph::TensorId id : graph_.outputs) is_kept[id] = true;
  for (const graph::Node& node : graph_.nodes) {
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      if (node.inputs[index] != graph::no_tensor && !is_packed_input(node, index)) {
        is_kept[node.inputs[index]] = true;
      }
    }
  }
  for (graph::TensorId id = 0; id < graph_.tensor_count(); ++id) {
    if (is_kept[id] && lent.contains(id)) graph_.tensors[id].data = lent.copy(id);
  }
  decode_constants(graph_);
  matrices_.emplace(graph_, lent, settings_, *compiler_);
  for (graph::TensorId id = 0; id < graph_.tensor_count(); ++id) {
    if (!is_kept[id]) std::string().swap(graph_.tensors[id].data);
  }
  add_transposed_conv_weights(graph_);
}

void Engine::prepare_fixed_shapes() {
  if (settings_.try_precision) return;
  std::vector<InputTensor> inputs;
  for (const graph::TensorId id : graph_.inputs) {
    const graph::Tensor& tensor = graph_.tensors[id];
    if (!tensor.has_concrete_shape() || holds_sizes(tensor)) return;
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

bool Engine::has_sizes(size_t input) const {
  return holds_sizes(graph_.tensors[graph_.inputs[input]]);
}

InputSignature Engine::signature_of(std::span<const InputTensor> inputs, size_t index) const {
  InputSignature signature{{inputs[index].shape.begin(), inputs[index].shape.end()}};
  if (!has_sizes(index)) return signature;
  signature.integers.resize(count_elements(signature.shape));
  for (size_t at = 0; at < signature.integers.size(); ++at) {
    signature.integers[at] =
        size_at(inputs[index].data, graph_.tensors[graph_.inputs[index]].type, at);
  }
  return signature;
}

bool Engine::matches(const InputSignature& signature, const InputTensor& input,
                     size_t index) const {
  if (!std::ranges::equal(signature.shape, input.shape)) return false;
  const graph::ElementType type = graph_.tensors[graph_.inputs[index]].type;
  for (size_t at = 0; at < signature.integers.size(); ++at) {
    if (signature.integers[at] != size_at(input.data, type, at)) return false;
  }
  return true;
}

std::shared_ptr<Engine::Compiled> Engine::find_cached(std::span<const InputTensor> inputs) {
  const auto suits = [&](const std::shared_ptr<Compiled>& cached) {
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (!matches(cached->inputs[index], inputs[index], index)) return false;
    }
    return true;
  };
  const std::scoped_lock lock(cache_mutex_);
  const auto found = std::ranges::find_if(cache_, suits);
  if (found == cache_.end()) return nullptr;
  std::rotate(cache_.begin(), found, found + 1);
  return cache_.front();
}

BandProblem Engine::apply_bands(Program& program, const std::vector<InputSignature>& inputs) const {
  BandProblem problem{key_};
  const auto convolves = [](const Step& step) {
    return std::holds_alternative<Convolve>(step.work);
  };
  if (std::ranges::none_of(program.steps, convolves)) return problem;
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
    compiled->inputs.push_back(signature_of(inputs, index));
  }
  Program program = lower(graph_, compiled->inputs, backend_.device());
  const bool fuses_all = settings_.fuses && backend_.device() == DeviceKind::cpu;
  if (fuses_all) fuse_attention(program);
  if (settings_.fuses) fuse(program);
  tabulate(program, settings_.fuses);
  if (fuses_all) fuse_chains(program);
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
  if (matrices_->is_outdated()) {
    cache_.clear();
    matrices_->update();
  }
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
