#include "engine/problems/convolutions.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/numbers_in.h"

namespace layerprof::engine {
namespace {

std::string format_key(std::string_view arithmetic, const ConvShape& shape) {
  const WindowAxis& y = shape.y;
  const WindowAxis& x = shape.x;
  return fmt::format("{} {}x{}x{}x{} to {} k{}x{} s{}x{} d{}x{} p{},{},{},{} g{}", arithmetic,
                     shape.batch, shape.in_channels, y.input, x.input, shape.out_channels, y.kernel,
                     x.kernel, y.stride, x.stride, y.dilation, x.dilation, y.pad_before,
                     x.pad_before, y.pad_after, x.pad_after, shape.groups);
}

// False if the axis is invalid, or has no outputs.
bool set_output_size(WindowAxis& axis) {
  if (std::min({axis.kernel, axis.stride, axis.dilation}) < 1) return false;
  axis.output = axis.whole_windows();
  return axis.output >= 1;
}

// Reads the sizes that follow the key's first word.
std::optional<ConvShape> shape_in(std::string_view key) {
  const auto numbers = numbers_in<16>(key.substr(std::min(key.find(' '), key.size())));
  if (!numbers) return std::nullopt;
  ConvShape shape;
  WindowAxis& y = shape.y;
  WindowAxis& x = shape.x;
  size_t next = 0;
  for (int64_t* const field :
       {&shape.batch, &shape.in_channels, &y.input, &x.input, &shape.out_channels, &y.kernel,
        &x.kernel, &y.stride, &x.stride, &y.dilation, &x.dilation, &y.pad_before, &x.pad_before,
        &y.pad_after, &x.pad_after, &shape.groups}) {
    *field = (*numbers)[next++];
  }
  const bool is_valid =
      std::min({shape.batch, shape.in_channels, shape.out_channels, shape.groups}) >= 1 &&
      shape.in_channels % shape.groups == 0 && shape.out_channels % shape.groups == 0 &&
      set_output_size(y) && set_output_size(x);
  if (!is_valid) return std::nullopt;
  return shape;
}

}  // namespace

std::string FloatConv::key() const { return format_key("f32", *this); }

std::optional<FloatConv> FloatConv::from_key(std::string_view key) {
  const std::optional<ConvShape> shape = shape_in(key);
  if (!shape) return std::nullopt;
  return FloatConv{*shape};
}

std::string IntegerConv::key() const { return format_key(arithmetic(), *this); }

std::optional<IntegerConv> IntegerConv::from_key(std::string_view key) {
  const std::optional<ConvShape> shape = shape_in(key);
  if (!shape) return std::nullopt;
  return IntegerConv{*shape, key.starts_with("u8s9")};
}

std::string DeformableConv::key() const {
  return fmt::format("{} deform{}", format_key("f32", *this), offset_groups);
}

std::optional<DeformableConv> DeformableConv::from_key(std::string_view key) {
  const std::optional<ConvShape> shape = shape_in(key);
  if (!shape) return std::nullopt;
  const auto last = numbers_in<1>(key.substr(key.rfind(' ')));
  if (!last || last->front() < 1 || shape->in_channels % last->front() != 0) return std::nullopt;
  return DeformableConv{*shape, last->front()};
}

}  // namespace layerprof::engine
