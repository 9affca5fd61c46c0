// Resampling: one line of the output, with a channel in each lane.

HWY_INLINE Vector blend(Vector first, Vector second, float second_weight) {
  return hn::MulAdd(second, splat(second_weight), hn::Mul(first, splat(1 - second_weight)));
}

HWY_INLINE Vector blend_pixels(const float* line, int64_t left, int64_t right, float right_weight) {
  if (left == right) return load(line + left);
  return blend(load(line + left), load(line + right), right_weight);
}

void blend_line(const BlendLine& arguments) {
  const BlendLine line = arguments;  // A copy, which the stores cannot alias.
  const int64_t end = std::ssize(line.columns) * line.channels;
  int64_t pixel = 0;
  for (const Resample::Tap column : line.columns) {
    const int64_t left = column.first * line.channels;
    const int64_t right = column.second * line.channels;
    for (int64_t channel = 0; channel < line.channels; channel += lanes) {
      Vector value = blend_pixels(line.upper + channel, left, right, column.second_weight);
      if (line.lower != line.upper) {
        const Vector lower = blend_pixels(line.lower + channel, left, right, column.second_weight);
        value = blend(value, lower, line.lower_weight);
      }
      // Lanes beyond this pixel's channels land on the next pixels, which are written later.
      if (pixel + channel + lanes <= end) {
        store(value, line.output + pixel + channel);
      } else {
        store_part(value, line.output + pixel + channel, std::min(lanes, line.channels - channel));
      }
    }
    pixel += line.channels;
  }
}
