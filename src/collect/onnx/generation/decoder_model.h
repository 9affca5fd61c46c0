// A decoder, and the shapes and values that its inputs must have in one step of a generation.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "collect/onnx/generation/export_config.h"
#include "collect/onnx/inputs/input_shapes.h"
#include "collect/onnx/inputs/tensor_data.h"
#include "collect/onnx/model/model.h"
#include "graph/decoder.h"

namespace layerprof::collect {

using Shapes = std::map<std::string, graph::Shape>;
using Sizes = std::map<std::string, int64_t>;  // By the name that --dim takes.

struct StepSizes {
  int64_t batch = 1;
  int64_t tokens = 1;  // New ones, in one sequence.
  int64_t past = 0;
  int64_t encoder_length = 0;
};

class DecoderModel {
 public:
  // The model must outlive it. `given` are the sizes that the user has set.
  DecoderModel(const Model& model, const ExportConfig& config, const Sizes& given = {});

  const Model& model() const { return model_; }
  const graph::Decoder& decoder() const { return decoder_; }
  const graph::Tensor& tensor(const graph::DecoderInput& input) const {
    return model_.graph().tensors[input.tensor];
  }
  // Empty if it has no such output.
  const std::string& logits_name() const { return logits_name_; }
  // The longest sequence that its tables of positions allow.
  std::optional<int64_t> most_positions() const;

  // For each input whose role is known. A size that the model leaves open, and that neither its
  // graph nor its configuration gives, is graph::unknown_size.
  Shapes shapes_for(const StepSizes& sizes) const;
  // The masks, positions, lengths and switches, for inputs of these shapes.
  Inputs bookkeeping_for(const Shapes& shapes, const StepSizes& sizes) const;

 private:
  graph::Shape shape_of(const graph::DecoderInput& input, const StepSizes& sizes) const;

  const Model& model_;
  graph::Decoder decoder_;
  std::string logits_name_;
  Sizes given_;
  Shapes cache_shapes_;  // By input, with the open sizes that could be found filled in.
};

}  // namespace layerprof::collect
