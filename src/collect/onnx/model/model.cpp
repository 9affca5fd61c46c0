#include "collect/onnx/model/model.h"

#include <fmt/format.h>
#include <onnx/shape_inference/implementation.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstring>
#include <fstream>
#include <span>

#include "collect/onnx/model/external_data.h"
#include "collect/onnx/model/proto_graph.h"
#include "collect/onnx/model/proto_rewrite.h"
#include "platform/error.h"
#include "platform/files.h"

namespace layerprof::collect {
namespace {

namespace fs = std::filesystem;

// Says what a file that does not parse is, from its first bytes.
std::string explain_unreadable(std::string_view start) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 6> signatures = {{
      {"PK\x03\x04",
       "a zip archive, as PyTorch's checkpoints are; export the model with "
       "torch.onnx.export"},
      {"\x80\x02", "a Python pickle; export the model with torch.onnx.export"},
      {"\x1f\x8b", "gzipped; unpack it, or if it is a saved profile use `layerprof show`"},
      {"version https://git-lfs", "a Git LFS pointer; fetch the real file with `git lfs pull`"},
      {"<", "a web page or XML; if it was downloaded, download it again"},
      {"{", "JSON; give the .onnx file"},
  }};
  for (const auto& [signature, what] : signatures) {
    if (start.starts_with(signature)) return fmt::format("is not an ONNX model: it is {}", what);
  }
  if (start.size() >= 8 && start.substr(4, 4) == "ORTM") {
    return "is in ONNX Runtime's own .ort format; give the .onnx file that it was made from";
  }
  // Every exporter writes the IR version first: field 1, and a small number.
  if (start.size() >= 2 && start[0] == '\x08' && start[1] > 0 && start[1] < ' ') {
    return "is an ONNX model that is cut off or damaged; copy or export it again";
  }
  return "is not an ONNX model; give a file such as torch.onnx.export writes";
}

std::shared_ptr<onnx::ModelProto> parse_file(const fs::path& path) {
  const std::string name = path.string();
  std::error_code error;
  if (fs::is_directory(path, error)) {
    throw Error(fmt::format("{} is a folder; give the .onnx file in it", name));
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) {
    throw Error(fmt::format("cannot read {}: {}{}", name, std::strerror(errno),
                            errno == ENOENT ? "; check the path" : ""));
  }
  const uintmax_t size = fs::file_size(path, error);
  if (error) throw Error(fmt::format("{} is not a plain file; save the model to one", name));
  if (size == 0) throw Error(fmt::format("{} is empty; copy or export the model again", name));
  if (size > INT_MAX) {
    throw Error(
        fmt::format("{} is over 2 GB, which one ONNX file cannot be; save the model with its "
                    "weights as external data",
                    name));
  }

  auto proto = std::make_shared<onnx::ModelProto>();
  if (proto->ParseFromIstream(&file) && proto->has_graph() && proto->has_ir_version()) return proto;
  if (file.bad()) throw Error(fmt::format("cannot read {}: {}", name, std::strerror(errno)));
  std::string start(32, '\0');
  file.clear();
  file.seekg(0).read(start.data(), std::ssize(start));
  start.resize(file.gcount());
  throw Error(fmt::format("{} {}", name, explain_unreadable(start)));
}

// The shapes that an exporter records may hold only for the example input that it traced.
void forget_shapes(onnx::GraphProto& graph) {
  graph.clear_value_info();
  for (onnx::ValueInfoProto& output : *graph.mutable_output()) {
    if (output.type().has_tensor_type())
      output.mutable_type()->mutable_tensor_type()->clear_shape();
  }
}

}  // namespace

Model Model::load(const fs::path& path) {
  return {path.filename().string(), {.path = path}, parse_file(path)};
}

Model Model::parse(std::string name, std::string bytes) {
  auto proto = std::make_shared<onnx::ModelProto>();
  if (!proto->ParseFromString(bytes) || !proto->has_graph()) {
    throw Error(fmt::format("{} {}", name, explain_unreadable(bytes)));
  }
  return {std::move(name), {.bytes = std::move(bytes)}, std::move(proto)};
}

Model::Model(std::string name, ModelSource source, std::shared_ptr<onnx::ModelProto> proto)
    : name_(std::move(name)), original_(std::move(source)), skeleton_(std::move(proto)) {
  if (skeleton_->opset_import().empty()) {
    throw Error(fmt::format(
        "{} names no operator set, so it may be cut off; copy or export it again", name_));
  }
  onnx::GraphProto& graph = *skeleton_->mutable_graph();
  const fs::path path = original_.path;
  data_files_ = find_data_files(graph, path);
  const std::optional<fs::path> real_folder = resolve_data_links(graph, path, data_files_);
  const auto rewritten = [&] {
    ModelSource result{.bytes = skeleton_->SerializeAsString()};
    if (!path.empty()) result.data_folder = real_folder.value_or(fs::absolute(path).parent_path());
    return result;
  };
  if (replace_null_characters(graph) || (real_folder && !is_beside_real_model(path, data_files_))) {
    original_ = rewritten();
  }
  const bool was_inlined = inline_functions(*skeleton_);
  const bool was_renamed = name_every_node(*skeleton_->mutable_graph());
  if (was_inlined || was_renamed) named_ = rewritten();
  drop_weights(*skeleton_->mutable_graph());
  forget_shapes(*skeleton_->mutable_graph());
  graph_ = to_graph(*skeleton_);
  for (const onnx::ValueInfoProto& input : skeleton_->graph().input()) {
    const onnx::TypeProto* const item = item_type_of(input);
    if (item != nullptr && !item->has_tensor_type()) nested_inputs_.push_back(input.name());
  }
}

ModelSource Model::with_outputs(const std::vector<std::string>& tensors) const {
  ModelSource source = named();
  if (source.bytes.empty()) {
    source.bytes = read_file(source.path);
    source.data_folder = fs::absolute(source.path).parent_path();
  }
  // Two messages one after the other are read as one, with their lists joined.
  onnx::ModelProto addition;
  for (const std::string& name : tensors) addition.mutable_graph()->add_output()->set_name(name);
  source.bytes += addition.SerializeAsString();
  return source;
}

int64_t Model::external_data_bytes() const {
  int64_t total = 0;
  for (const DataFile& file : data_files_) total += file.bytes;
  return total;
}

graph::Graph Model::infer_shapes(const std::map<std::string, graph::Shape>& input_shapes) const {
  onnx::ModelProto proto = *skeleton_;
  for (onnx::ValueInfoProto& input : *proto.mutable_graph()->mutable_input()) {
    const auto given = input_shapes.find(input.name());
    if (given == input_shapes.end()) continue;
    onnx::TypeProto* type = input.mutable_type();
    std::span<const int64_t> sizes = given->second;
    if (type->has_sequence_type() && !sizes.empty()) {
      type = type->mutable_sequence_type()->mutable_elem_type();
      sizes = sizes.subspan(1);
    }
    if (!type->has_tensor_type()) continue;
    onnx::TensorShapeProto& shape = *type->mutable_tensor_type()->mutable_shape();
    shape.clear_dim();
    for (const int64_t size : sizes) shape.add_dim()->set_dim_value(size);
  }
  try {
    const onnx::ShapeInferenceOptions follow_shape_arithmetic(false, 0, true);
    onnx::shape_inference::InferShapes(proto, onnx::OpSchemaRegistry::Instance(),
                                       follow_shape_arithmetic);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The shapes found so far are kept, and the caller can observe the rest in a run.
  }
  return to_graph(proto);
}

graph::Graph read_saved_graph(const fs::path& path) { return to_graph(*parse_file(path)); }

}  // namespace layerprof::collect
