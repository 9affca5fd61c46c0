#include "app/output_errors.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "app/divergence.h"
#include "app/samples.h"

namespace layerprof::app {
namespace {

// Each model on each back end.
class Contenders {
 public:
  Contenders(std::span<const collect::Model* const> models, const OnnxBackends& backends)
      : runtime_(backends.runtime()) {
    for (const collect::Model* const model : models) {
      for (auto& session : backends.make_sessions(*model, shape_remedy)) {
        entries_.push_back({model, std::move(session)});
      }
    }
  }

  size_t size() const { return entries_.size(); }

  // Raises each of `worst` but the first to the error on these inputs of the first model.
  void check(const collect::Inputs& inputs, std::span<std::optional<double>> worst) const {
    const graph::Graph& first = entries_.front().model->graph();
    const Tensors expected = compute(entries_.front(), inputs);
    for (size_t index = 1; index < size(); ++index) {
      const collect::Model& model = *entries_[index].model;
      const Tensors actual = compute(
          entries_[index],
          &model.graph() == &first ? inputs : inputs_for(model, model.name(), first, inputs));
      const double error = worst_output_error(first, expected, model.graph(), actual);
      worst[index] = std::max(worst[index].value_or(0), error);
    }
  }

 private:
  struct Entry {
    const collect::Model* model;
    std::shared_ptr<collect::PlainSession> plain;
  };

  Tensors compute(const Entry& entry, const collect::Inputs& inputs) const {
    entry.plain->open();
    const collect::Values values = collect::to_values(runtime_, inputs);
    try {
      return collect::copies_of(runtime_, entry.plain->session().run(values).outputs);
    } catch (const collect::RuntimeError& error) {
      entry.plain->explain(error, values);
    }
  }

  const collect::Runtime& runtime_;
  std::vector<Entry> entries_;
};

}  // namespace

collect::Inputs inputs_for(const collect::Model& model, const std::string& name,
                           const graph::Graph& first, const collect::Inputs& given) {
  const graph::Graph& graph = model.graph();
  const auto is_given = [&](graph::TensorId id) { return given.contains(graph.tensors[id].name); };
  const bool by_place =
      graph.inputs.size() == first.inputs.size() && std::ranges::none_of(graph.inputs, is_given);
  collect::Inputs inputs;
  for (size_t place = 0; place < graph.inputs.size(); ++place) {
    const graph::Tensor& input = graph.tensors[graph.inputs[place]];
    const auto found = given.find(by_place ? first.tensors[first.inputs[place]].name : input.name);
    if (found == given.end()) {
      throw Error(fmt::format(
          "{} has an input '{}', and the first model has not; they must take the same inputs, or "
          "else profile each and use `layerprof compare`",
          name, input.name));
    }
    if (!collect::fits(input, found->second.shape)) {
      throw collect::CaseError(fmt::format("input '{}' of {} takes {}, not {}", input.name, name,
                                           graph::format_shape(*input.shape),
                                           graph::format_shape(found->second.shape)));
    }
    inputs[input.name] = collect::convert(found->second, input, "the first model's input");
  }
  return inputs;
}

OutputErrors measure_output_errors(std::span<const collect::Model* const> models,
                                   std::span<const Pass> passes, const OnnxBackends& backends,
                                   const RunRequest& request,
                                   const collect::StatusListener& status) {
  if (!request.checks_error && request.samples.empty()) return {};
  const Contenders contenders(models, backends);
  if (contenders.size() < 2) return {};
  const collect::Model& first = *models.front();
  OutputErrors errors(passes.size() * contenders.size());
  for (size_t index = 0; index < request.samples.size(); ++index) {
    const std::filesystem::path& file = request.samples[index];
    status(fmt::format("measuring the error: sample {} of {}", index + 1, request.samples.size()));
    try {
      contenders.check(read_sample(first.graph(), file).inputs, errors);
    } catch (const collect::CaseError& error) {
      throw Error(fmt::format("cannot run the sample {}: {}", file.string(), error.what()));
    }
  }
  for (size_t index = 0; request.samples.empty() && index < passes.size(); ++index) {
    const Pass& pass = passes[index];
    if (!pass.shapes.error.empty()) continue;
    status("measuring the error");
    try {
      // The case refuses shapes that cannot fit in memory.
      const collect::OnnxCase guard(backends.runtime(), first, pass.shapes, pass.data,
                                    backends.load());
      contenders.check(collect::generate_inputs(guard.graph(), pass.shapes.shapes, pass.data),
                       std::span(errors).subspan(index * contenders.size(), contenders.size()));
    } catch (const collect::CaseError&) {  // NOLINT(bugprone-empty-catch)
      // Measuring the pass fails too, and says why.
    }
  }
  return errors;
}

void note_output_errors(const OutputErrors& errors, std::span<profile::Profile> profiles) {
  for (size_t index = 0; index < errors.size(); ++index) {
    profile::Context& context = profiles[index].context;
    if (!errors[index] || !context.error.empty()) continue;
    if (!context.divergence) context.divergence.emplace();
    context.divergence->error = std::isfinite(*errors[index]) ? errors[index] : std::nullopt;
    // The user has asked for the error itself, and knows how much is acceptable.
    std::erase_if(context.warnings, [](const profile::Warning& warning) {
      return warning.kind == profile::WarningKind::outputs_differ;
    });
  }
}

}  // namespace layerprof::app
