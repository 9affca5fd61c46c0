// Resampling: one line of the output, with a channel in each lane.

// A weight of zero takes the first as it is, whatever the second holds.
HWY_INLINE Vector blend(Vector first, Vector second, float second_weight) {
  if (second_weight == 0) return first;
  return hn::MulAdd(second, splat(second_weight), hn::Mul(first, splat(1 - second_weight)));
}

void blend_line(const BlendLine& arguments) {
  const BlendLine line = arguments;  // A copy, which the stores cannot alias.
  const int64_t end = std::ssize(line.columns) * line.channels;
  int64_t pixel = 0;
  for (const Resample::Tap column : line.columns) {
    const int64_t left = column.first * line.channels;
    const int64_t right = column.second * line.channels;
    for (int64_t channel = 0; channel < line.channels; channel += lanes) {
      Vector value = blend(load(line.upper + left + channel), load(line.upper + right + channel),
                           column.second_weight);
      if (line.lower_weight != 0) {
        const Vector lower = blend(load(line.lower + left + channel),
                                   load(line.lower + right + channel), column.second_weight);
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
