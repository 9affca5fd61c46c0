#include "analyze/report.h"

#include <algorithm>

namespace layerprof::analyze {

std::string Result::label() const {
  std::string text = context.subject;
  if (!context.run_case.title.empty()) text += " " + context.run_case.title;
  if (context.phase != profile::Phase::whole) (text += ' ') += name_of(context.phase);
  return text;
}

Figure Result::run_ms() const { return wall_ms ? wall_ms->mean : profiled_ms; }

Figure Result::ms_per_item() const {
  if (!run_ms() || context.run_case.batch.value_or(0) < 1) return std::nullopt;
  return *run_ms() / static_cast<double>(*context.run_case.batch);
}

Figure Result::tokens_per_s() const {
  if (!(run_ms() > 0.0) || !context.generation.tokens) return std::nullopt;
  return 1000 * static_cast<double>(*context.generation.tokens) / *run_ms();
}

bool Result::has_named_layers() const {
  return std::ranges::any_of(layers, [](const LayerRow& layer) {
    return !layer.path.empty() && layer.role == profile::LayerRole::model;
  });
}

Executor Result::executor() const {
  if (context.source.records != profile::Recording::onnx_nodes) return Executor::other;
  const bool is_engine = context.backend.kind == profile::Backend::Kind::engine;
  return is_engine ? Executor::engine : Executor::onnx_runtime;
}

bool Result::runs_on_gpu() const {
  return is_device_clock || device.busy_ms || !kernels.empty() || !context.hardware.gpus.empty() ||
         context.backend.uses_cuda || context.has_warning(profile::WarningKind::host_times_only);
}

bool Result::is_waiting_for_device() const {
  return device.busy_ms && executor() == Executor::engine;
}

std::string_view name_of(Verdict verdict) {
  constexpr std::string_view names[] = {"same", "slower", "faster", "added", "removed"};
  return names[static_cast<size_t>(verdict)];
}

std::string_view name_of(ComparedRows rows) {
  constexpr std::string_view names[] = {"layers", "operators", "kernels"};
  return names[static_cast<size_t>(rows)];
}

}  // namespace layerprof::analyze
