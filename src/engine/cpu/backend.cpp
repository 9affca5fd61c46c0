#include "engine/cpu/backend.h"

#include "engine/cpu/executable.h"
#include "engine/cpu/rows/formats.h"

namespace layerprof::engine::cpu {
namespace {

class CpuCompiler final : public Compiler {
 public:
  CpuCompiler(Host& host, const Settings& settings)
      : host_(host),
        settings_(settings),
        weights_(host.machine, settings),
        matrices_(host.machine, host.matrices) {}

  bool set_matrix(graph::NodeId node, const Matrix* matrix) override {
    return matrices_.set(node, matrix);
  }

  std::unique_ptr<const engine::Executable> compile(Program program) override {
    plan_memory(program);
    return std::make_unique<const Executable>(std::move(program), host_, settings_, weights_,
                                              matrices_);
  }

  bool count_runs(const engine::Executable& executable, int64_t runs) override {
    return static_cast<const Executable&>(executable).count_runs(weights_, runs);
  }

  bool stop_reading_weights() override {
    weights_.stop_packing();
    return true;
  }

 private:
  Host& host_;
  const Settings& settings_;
  PackedWeights weights_;
  rows::PackedMatrices matrices_;
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(Machine machine) : host_(std::move(machine)) {}

  DeviceKind device() const override { return DeviceKind::cpu; }

  PlanTarget target() const override {
    return {host_.machine.description(), host_.machine.threads};
  }

  std::optional<int64_t> band_bytes() const override { return host_.machine.band_bytes(); }

  bool is_slow_for(std::span<const int8_t> bytes, int64_t columns) const override {
    const Routines& routines = *host_.machine.routines;
    if (routines.rows->small_bytes.tallest == 0) return false;
    Weights weights{bytes.data(), 1, columns};
    weights.type = graph::ElementType::int8;
    weights.integer.zeros.resize(columns);
    const MatrixProduct problem{Arithmetic::u8_s8, 1, std::ssize(bytes) / columns, columns};
    return !rows::has_small_pairs(problem, weights, routines);
  }

  std::unique_ptr<Compiler> make_compiler(const Settings& settings) override {
    host_.workspaces.add_group();
    return std::make_unique<CpuCompiler>(host_, settings);
  }

 private:
  Host host_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(Machine machine) {
  return std::make_unique<CpuBackend>(std::move(machine));
}

}  // namespace layerprof::engine::cpu
