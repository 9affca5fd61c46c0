#include "collect/onnx/recording/executed_graph.h"

#include "platform/cleanup.h"

namespace layerprof::collect {

std::optional<graph::Graph> open_and_save(const Runtime& runtime, const Model& model,
                                          SessionConfig config, std::optional<Session>& session) {
  const TemporaryPath folder = TemporaryPath::folder();
  if (config.optimized_model_path.empty()) {
    config.optimized_model_path = folder.path() / "executed.onnx";
  }
  // Weights in a file of their own need not be parsed again, and cannot push the graph past 2 GB.
  // But weights that are external already would be copied there, where otherwise the saved graph
  // only refers to them. Each way is the other's second choice.
  const bool has_external_data = !model.data_files().empty();
  for (const bool sets_weights_apart : {!has_external_data, has_external_data}) {
    config.options["session.optimized_model_external_initializers_file_name"] =
        sets_weights_apart ? "weights.bin" : "";
    try {
      session.emplace(runtime, model.named(), config);
      return read_saved_graph(config.optimized_model_path);
    } catch (const RuntimeError& error) {
      if (error.cause == RuntimeError::Cause::compiled_nodes) break;
    } catch (const Error&) {
      session.reset();  // The file is cut off.
    }
  }
  return std::nullopt;
}

std::optional<graph::Graph> find_offered_graph(const Runtime& runtime, const Model& model,
                                               SessionConfig config) {
  const bool is_native = config.provider.is_native();
  config.provider = {};
  config.basic_only = config.basic_only || config.fuse;
  std::optional<Session> session;
  std::optional<graph::Graph> offered = open_and_save(runtime, model, config, session);
  // The runtime alone may be unable to load what the engine runs, such as a DeformConv.
  if (!offered && is_native) return model.graph();
  return offered;
}

}  // namespace layerprof::collect
