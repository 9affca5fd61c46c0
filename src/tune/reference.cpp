#include "tune/reference.h"

namespace layerprof::tune {

double reference_output(const engine::ConvProblem& problem, const float* input,
                        const float* weights, int64_t index) {
  const engine::WindowAxis& y = problem.y;
  const engine::WindowAxis& x = problem.x;
  const int64_t output_channel = index % problem.out_channels;
  const int64_t pixel = index / problem.out_channels;
  const int64_t image = pixel / (y.output * x.output);
  const int64_t inputs = problem.group_inputs();
  const int64_t first_input = output_channel / problem.group_outputs() * inputs;

  double sum = 0;
  for (int64_t tap = 0; tap < problem.taps(); ++tap) {
    const int64_t row =
        pixel / x.output % y.output * y.stride + tap / x.kernel * y.dilation - y.pad_before;
    const int64_t column = pixel % x.output * x.stride + tap % x.kernel * x.dilation - x.pad_before;
    if (row < 0 || row >= y.input || column < 0 || column >= x.input) continue;
    const float* const values =
        input + ((image * y.input + row) * x.input + column) * problem.in_channels + first_input;
    for (int64_t channel = 0; channel < inputs; ++channel) {
      sum += double{values[channel]} *
             weights[(output_channel * inputs + channel) * problem.taps() + tap];
    }
  }
  return sum;
}

}  // namespace layerprof::tune
