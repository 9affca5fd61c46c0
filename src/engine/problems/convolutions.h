// The three kinds of convolution problem. They differ in their operands, and share no kernel.
#pragma once

#include "engine/conv_shape.h"
#include "engine/problems/kind.h"

namespace layerprof::engine {

// Its key is like "f32 1x64x56x56 to 128 k3x3 s2x2 d1x1 p1,1,1,1 g1", with pads in ONNX's order.
struct FloatConv : ConvShape {
  static constexpr std::string_view plan_tag = "conv";
  static constexpr int plan_version = 1;

  std::string key() const;
  static std::optional<FloatConv> from_key(std::string_view key);
  static std::span<const cpu::Algorithm<FloatConv>> algorithms();
  std::unique_ptr<cpu::Sample> make_sample() const;

  auto operator<=>(const FloatConv&) const = default;
};

// Unsigned bytes times integer weights, summed exactly in 32 bits. Its key starts with
// arithmetic().
struct IntegerConv : ConvShape {
  static constexpr std::string_view plan_tag = "conv";
  static constexpr int plan_version = 2;

  // Whether the weights need nine bits once their zero point is subtracted.
  bool has_wide_weights = false;

  std::string_view arithmetic() const { return has_wide_weights ? "u8s9" : "u8s8"; }

  std::string key() const;
  static std::optional<IntegerConv> from_key(std::string_view key);
  static std::span<const cpu::Algorithm<IntegerConv>> algorithms();
  std::unique_ptr<cpu::Sample> make_sample() const;

  auto operator<=>(const IntegerConv&) const = default;
};

// In float32, with each tap moved by an offset that is an input. Its key ends like " deform8".
struct DeformableConv : ConvShape {
  static constexpr std::string_view plan_tag = "conv";
  static constexpr int plan_version = 2;

  // The input channels form this many groups, each with its own offsets.
  int64_t offset_groups = 1;

  std::string key() const;
  static std::optional<DeformableConv> from_key(std::string_view key);
  static std::span<const cpu::Algorithm<DeformableConv>> algorithms();
  std::unique_ptr<cpu::Sample> make_sample() const;

  auto operator<=>(const DeformableConv&) const = default;
};

}  // namespace layerprof::engine
