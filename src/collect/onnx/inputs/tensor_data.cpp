#include "collect/onnx/inputs/tensor_data.h"

#include <onnxruntime_float16.h>

#include <cmath>
#include <cstring>

namespace layerprof::collect {
namespace {

using graph::ElementType;

template <template <typename> typename Conversions>
struct SixteenBitFloat : Conversions<SixteenBitFloat<Conversions>> {
  SixteenBitFloat() = default;
  explicit SixteenBitFloat(long double value) {
    this->val = this->ToUint16Impl(static_cast<float>(value));
  }
  explicit operator long double() const { return this->ToFloatImpl(); }
};

// Calls `use` with a value of the C++ type that stands for `type`, if there is one.
template <typename Use>
bool with_type(ElementType type, const Use& use) {
  const auto use_if = [&](ElementType candidate, auto example) {
    if (type == candidate) use(example);
    return type == candidate;
  };
  return use_if(ElementType::float32, float{}) || use_if(ElementType::int64, int64_t{}) ||
         use_if(ElementType::float64, double{}) || use_if(ElementType::int32, int32_t{}) ||
         use_if(ElementType::int16, int16_t{}) || use_if(ElementType::int8, int8_t{}) ||
         use_if(ElementType::uint64, uint64_t{}) || use_if(ElementType::uint32, uint32_t{}) ||
         use_if(ElementType::uint16, uint16_t{}) || use_if(ElementType::uint8, uint8_t{}) ||
         use_if(ElementType::boolean, uint8_t{}) ||
         use_if(ElementType::float16, SixteenBitFloat<onnxruntime_float16::Float16Impl>()) ||
         use_if(ElementType::bfloat16, SixteenBitFloat<onnxruntime_float16::BFloat16Impl>());
}

}  // namespace

bool is_numeric(ElementType type) {
  return with_type(type, [](auto) {});
}

TensorData TensorData::zeros(ElementType type, graph::Shape shape) {
  TensorData tensor{.type = type, .shape = std::move(shape)};
  tensor.bytes.resize((tensor.size() * static_cast<size_t>(graph::bit_width(type)) + 7) / 8);
  return tensor;
}

long double TensorData::get(size_t index) const {
  long double value = 0;
  with_type(type, [&](auto element) {
    std::memcpy(static_cast<void*>(&element), &bytes[index * sizeof element], sizeof element);
    value = static_cast<long double>(element);
  });
  return value;
}

void TensorData::set(size_t index, long double value) {
  with_type(type, [&](auto element) {
    element = static_cast<decltype(element)>(value);
    std::memcpy(&bytes[index * sizeof element], &element, sizeof element);
  });
}

double relative_l2_error(const TensorData& actual, const TensorData& expected) {
  if (actual.shape != expected.shape) return INFINITY;
  const auto at = [](const TensorData& tensor, size_t index) -> double {
    if (tensor.type != graph::ElementType::float32) return static_cast<double>(tensor.get(index));
    float value = 0;
    std::memcpy(&value, &tensor.bytes[index * sizeof value], sizeof value);
    return value;
  };
  double differences = 0;
  double squares = 0;
  for (size_t index = 0, count = expected.size(); index < count; ++index) {
    const double ours = at(actual, index);
    const double theirs = at(expected, index);
    if (std::isfinite(ours) && std::isfinite(theirs)) {
      differences += (ours - theirs) * (ours - theirs);
      squares += theirs * theirs;
    } else if (ours != theirs && !(std::isnan(ours) && std::isnan(theirs))) {
      return INFINITY;
    }
  }
  return differences == 0 ? 0 : std::sqrt(differences / squares);
}

}  // namespace layerprof::collect
