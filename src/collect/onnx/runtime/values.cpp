#include "collect/onnx/runtime/values.h"

#include <onnxruntime_c_api.h>

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "platform/text.h"

namespace layerprof::collect {
namespace {

// A tensor that is still in the runtime's memory.
struct TensorView {
  graph::ElementType type = graph::ElementType::unknown;
  graph::Shape shape;
  const char* bytes = nullptr;
};

std::optional<TensorView> view_of(const Runtime& runtime, OrtValue* value) {
  const OrtApi& api = runtime.api();
  int is_tensor = 0;
  if (value != nullptr) runtime.check(api.IsTensor(value, &is_tensor));
  if (is_tensor == 0) return std::nullopt;
  OrtTensorTypeAndShapeInfo* info = nullptr;
  runtime.check(api.GetTensorTypeAndShape(value, &info));
  const Owned<OrtTensorTypeAndShapeInfo> owned(info, api.ReleaseTensorTypeAndShapeInfo);
  ONNXTensorElementDataType type{};
  size_t rank = 0;
  runtime.check(api.GetTensorElementType(info, &type));
  runtime.check(api.GetDimensionsCount(info, &rank));
  TensorView view{static_cast<graph::ElementType>(type), graph::Shape(rank)};
  if (!is_numeric(view.type)) return std::nullopt;
  runtime.check(api.GetDimensions(info, view.shape.data(), rank));
  void* bytes = nullptr;
  runtime.check(api.GetTensorMutableData(value, &bytes));
  view.bytes = static_cast<const char*>(bytes);
  return view;
}

Value to_tensor(const Runtime& runtime, TensorData data) {
  const OrtApi& api = runtime.api();
  OrtAllocator* const allocator = &runtime.default_allocator();
  const auto type = static_cast<ONNXTensorElementDataType>(data.type);
  OrtValue* value = nullptr;
  if (data.type != graph::ElementType::string) {
    const auto kept = std::make_shared<TensorData>(std::move(data));
    runtime.check(api.CreateTensorWithDataAsOrtValue(allocator->Info(allocator), kept->bytes.data(),
                                                     kept->bytes.size(), kept->shape.data(),
                                                     kept->shape.size(), type, &value));
    return {value, [kept, release = api.ReleaseValue](OrtValue* done) { release(done); }};
  }
  runtime.check(
      api.CreateTensorAsOrtValue(allocator, data.shape.data(), data.shape.size(), type, &value));
  Value owned(value, api.ReleaseValue);
  std::vector<const char*> texts;
  texts.reserve(data.texts.size());
  for (const std::string& text : data.texts) texts.push_back(text.c_str());
  runtime.check(api.FillStringTensor(value, texts.data(), texts.size()));
  return owned;
}

// The tensor at one place along the first axis.
TensorData item_of(const TensorData& data, size_t place) {
  TensorData item = TensorData::zeros(data.type, {data.shape.begin() + 1, data.shape.end()});
  data.bytes.copy(item.bytes.data(), item.bytes.size(), place * item.bytes.size());
  if (data.type == graph::ElementType::string) {
    const auto texts = std::span(data.texts).subspan(place * item.size(), item.size());
    item.texts.assign(texts.begin(), texts.end());
  }
  return item;
}

TensorData keys_of(const TensorData& map) {
  if (map.container == graph::Container::map_by_text) {
    return {.type = graph::ElementType::string, .shape = {std::ssize(map.keys)}, .texts = map.keys};
  }
  TensorData keys = TensorData::zeros(graph::ElementType::int64, {std::ssize(map.keys)});
  for (size_t index = 0; index < map.keys.size(); ++index) {
    keys.set(index, parse_number<int64_t>(map.keys[index]).value_or(0));
  }
  return keys;
}

}  // namespace

Value to_value(const Runtime& runtime, TensorData data) {
  if (data.container == graph::Container::none) return to_tensor(runtime, std::move(data));
  const bool is_sequence = data.container == graph::Container::sequence;
  std::vector<Value> parts;
  if (is_sequence) {
    for (int64_t place = 0; place < data.shape.front(); ++place) {
      parts.push_back(to_tensor(runtime, item_of(data, static_cast<size_t>(place))));
    }
  } else {
    parts.push_back(to_tensor(runtime, keys_of(data)));
    parts.push_back(to_tensor(runtime, std::move(data)));
  }
  std::vector<const OrtValue*> pointers;
  pointers.reserve(parts.size());
  for (const Value& part : parts) pointers.push_back(part.get());
  OrtValue* value = nullptr;
  runtime.check(runtime.api().CreateValue(
      pointers.data(), pointers.size(), is_sequence ? ONNX_TYPE_SEQUENCE : ONNX_TYPE_MAP, &value));
  // A sequence shares its tensors' memory.
  return {value, [parts, release = runtime.api().ReleaseValue](OrtValue* done) { release(done); }};
}

Values to_values(const Runtime& runtime, Inputs inputs) {
  Values values;
  for (auto& [name, data] : inputs) values[name] = to_value(runtime, std::move(data));
  return values;
}

std::optional<TensorData> copy_of(const Runtime& runtime, const Value& value) {
  const std::optional<TensorView> view = view_of(runtime, value.get());
  if (!view) return std::nullopt;
  TensorData data = TensorData::zeros(view->type, view->shape);
  std::copy_n(view->bytes, data.bytes.size(), data.bytes.begin());
  return data;
}

std::optional<TensorData> copy_last_rows(const Runtime& runtime, const Value& value) {
  const std::optional<TensorView> view = view_of(runtime, value.get());
  if (!view || view->shape.size() < 2 || graph::element_count(view->shape) == 0)
    return std::nullopt;
  const int64_t batch = view->shape.front();
  const int64_t features = view->shape.back();
  TensorData rows = TensorData::zeros(view->type, {batch, features});
  const int64_t row_bytes = std::ssize(rows.bytes) / batch;
  const int64_t rows_in_item =
      static_cast<int64_t>(graph::element_count(view->shape)) / batch / features;
  for (int64_t item = 0; item < batch; ++item) {
    std::copy_n(view->bytes + ((item + 1) * rows_in_item - 1) * row_bytes, row_bytes,
                rows.bytes.begin() + item * row_bytes);
  }
  return rows;
}

std::map<std::string, TensorData> copies_of(const Runtime& runtime, const Values& values) {
  std::map<std::string, TensorData> copies;
  for (const auto& [name, value] : values) {
    if (std::optional<TensorData> tensor = copy_of(runtime, value))
      copies[name] = std::move(*tensor);
  }
  return copies;
}

}  // namespace layerprof::collect
