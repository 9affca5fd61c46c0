// Loading ONNX Runtime, and what is made of its failures.
#include <gmock/gmock.h>

#include <cstdlib>

#include "collect/onnx/model/demo_model.h"
#include "collect/onnx/runtime/failures.h"
#include "collect/runner/runner.h"

namespace layerprof::collect {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;
using Cause = RuntimeError::Cause;

std::string failure_in_node(const std::string& name, const std::string& detail) {
  return "Non-zero status code returned while running Conv node. Name:'" + name +
         "' Status Message: " + detail;
}

void fail_again(const SessionConfig&) { throw RuntimeError("again"); }

TEST(Runtime, TelemetryIsTurnedOffBeforeTheLibraryIsLoaded) {
  unsetenv("ORT_DISABLE_TELEMETRY");
  setenv("LAYERPROF_ORT_LIBRARY", "/absent", 1);
  EXPECT_THROW(Runtime::load(), Error);
  unsetenv("LAYERPROF_ORT_LIBRARY");
  EXPECT_STREQ(std::getenv("ORT_DISABLE_TELEMETRY"), "1");
}

TEST(RuntimeErrors, LoseTheirSourceLocations) {
  const RuntimeError error(failure_in_node(
      "r",
      "/src/reshape_helper.h:45 onnxruntime::Helper::Helper(const Shape&, bool (*)(int)) "
      "const [with T = float] size == n was false. It cannot be reshaped.\n"));
  EXPECT_STREQ(error.what(), "Conv node. Name:'r' size == n was false. It cannot be reshaped");
}

TEST(RuntimeErrors, GetTheirCauseFromTheRuntimesWordsAndNotFromANodesName) {
  const auto cause_of = [](const std::string& name, const std::string& detail) {
    return RuntimeError(failure_in_node(name, detail)).cause;
  };
  EXPECT_EQ(cause_of("a", "CUDA failure 2: out of memory ; GPU=0"), Cause::out_of_gpu_memory);
  EXPECT_EQ(cause_of("a", "CUDA failure 214: uncorrectable ECC error"), Cause::gpu);
  EXPECT_EQ(cause_of("a", "CUDNN failure 3: CUDNN_STATUS_BAD_PARAM"), Cause::unknown);
  EXPECT_EQ(cause_of("a", "Failed to allocate memory for requested buffer"), Cause::out_of_memory);
  EXPECT_EQ(cause_of("out of memory", "Input channels C is not equal"), Cause::unknown);
}

TEST(Failures, OfTheMachineOrTheGpuAreNotBlamedOnTheModel) {
  const Runtime runtime = Runtime::load();
  const Model model = demo_model();
  const std::pair<const char*, const char*> failures[] = {
      {"CUDA failure 100: no CUDA-capable device is detected", "nvidia-smi"},
      {"CUBLAS failure 1: CUBLAS_STATUS_NOT_INITIALIZED", "nvidia-smi"},
      {"CUDA failure 2: out of memory", "GPU's memory"},
      {"pthread_create failed, error code: 11 error msg: try again", "ulimit"},
      {"open file weights.bin fail, errcode = 24 - Too many open files", "ulimit"}};
  for (const auto& [message, advice] : failures) {
    const RuntimeError error(message);
    const auto is_fair = ThrowsMessage<Error>(AllOf(HasSubstr(advice), Not(HasSubstr("model"))));
    EXPECT_THAT([&] { explain_load_failure(error, runtime, model, {}, fail_again); }, is_fair);
    EXPECT_THAT([&] { explain_run_failure(error, {}, "try less", fail_again); }, is_fair);
  }
}

TEST(Failures, OfUnknownCauseAreBlamedOnTheModelOnlyIfTheCpuFailsToo) {
  const RuntimeError error("something new");
  const SessionConfig config{.provider = {.name = "OpenVINO"}, .options = {{"key", "value"}}};
  const auto works_on_cpu = [](const SessionConfig& other) {
    if (!other.provider.is_cpu()) fail_again(other);
  };
  EXPECT_THAT([&] { explain_run_failure(error, config, "try less", [](const SessionConfig&) {}); },
              ThrowsMessage<CaseError>(HasSubstr("--session-option")));
  EXPECT_THAT([&] { explain_run_failure(error, config, "try less", works_on_cpu); },
              ThrowsMessage<CaseError>(HasSubstr("the OpenVINO provider")));
  EXPECT_THAT([&] { explain_run_failure(error, config, "try less", fail_again); },
              ThrowsMessage<CaseError>(HasSubstr("the model rejects it")));
}

}  // namespace
}  // namespace layerprof::collect
