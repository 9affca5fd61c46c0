#include "engine/cuda/backend.h"

#include <fmt/format.h>

#include "engine/cuda/candidates.h"
#include "engine/cuda/executable.h"
#include "engine/cuda/images.h"
#include "engine/cuda/loops.h"
#include "engine/cuda/stopwatch.h"

namespace layerprof::engine::cuda {
namespace {

class CudaCompiler final : public Compiler {
 public:
  CudaCompiler(Host& host, const Settings& settings) : host_(host), settings_(settings) {}

  std::unique_ptr<const engine::Executable> compile(Program program) override {
    return std::make_unique<const Executable>(std::move(program), host_, settings_, weights_);
  }

 private:
  Host& host_;
  const Settings& settings_;
  PackedWeights weights_;
};

class CudaBackend final : public Gpu {
 public:
  explicit CudaBackend(const GpuRequest& request)
      : host_{.device = std::make_shared<Device>(request.index), .threads = request.threads} {
    host_.target = {request.precision, host_.device->capacity()};
  }

  DeviceKind device() const override { return DeviceKind::gpu; }

  PlanTarget target() const override {
    return {fmt::format("{}, {}", name(), name_of(precision())), 0};
  }

  std::optional<int64_t> band_bytes() const override { return std::nullopt; }

  std::unique_ptr<Compiler> make_compiler(const Settings& settings) override {
    return std::make_unique<CudaCompiler>(host_, settings);
  }

  std::string name() const override { return host_.device->name(); }
  Precision precision() const override { return host_.target.precision; }
  bool has_all_kernels() const override { return holds_all_images(); }

  std::vector<std::string> kernel_names() const override {
    std::vector<std::string> names;
    for (const Instance& instance : instance_list())
      names.push_back(short_name(instance.code.name));
    return names;
  }

  std::vector<Choice> candidates(const ConvShape& problem) const override {
    return propose_candidates(problem, host_.target);
  }

  bool accepts(const ConvShape& problem, const Choice& choice) const override {
    return cuda::accepts(problem, choice, host_.target);
  }

  int64_t time_ns(const ConvShape& problem, const Choice& choice, int64_t model_values) override {
    if (!stopwatch_) stopwatch_.emplace(host_.device, host_.target);
    return stopwatch_->time_ns(problem, choice, model_values);
  }

 private:
  Host host_;
  std::optional<Stopwatch> stopwatch_;
};

}  // namespace

std::unique_ptr<Gpu> make_backend(const GpuRequest& request) {
  return std::make_unique<CudaBackend>(request);
}

}  // namespace layerprof::engine::cuda
