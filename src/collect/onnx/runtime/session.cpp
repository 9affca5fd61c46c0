#include "collect/onnx/runtime/session.h"

#include <fmt/format.h>
#include <onnxruntime_c_api.h>

#include <algorithm>
#include <utility>

namespace layerprof::collect {
namespace {

OrtAllocator& default_allocator(const Runtime& runtime) {
  OrtAllocator* allocator = nullptr;
  runtime.check(runtime.api().GetAllocatorWithDefaultOptions(&allocator));
  return *allocator;
}

std::string take_string(OrtAllocator& allocator, char* text) {
  std::string copy = text;
  allocator.Free(&allocator, text);
  return copy;
}

Owned<OrtValue> to_value(const Runtime& runtime, TensorData& data) {
  const OrtApi& api = runtime.api();
  OrtAllocator& allocator = default_allocator(runtime);
  const auto type = static_cast<ONNXTensorElementDataType>(data.type);
  OrtValue* value = nullptr;
  if (data.type != graph::ElementType::string) {
    runtime.check(api.CreateTensorWithDataAsOrtValue(allocator.Info(&allocator), data.bytes.data(),
                                                     data.bytes.size(), data.shape.data(),
                                                     data.shape.size(), type, &value));
    return {value, api.ReleaseValue};
  }
  runtime.check(
      api.CreateTensorAsOrtValue(&allocator, data.shape.data(), data.shape.size(), type, &value));
  Owned<OrtValue> owned(value, api.ReleaseValue);
  const std::vector<const char*> texts(data.size(), data.bytes.c_str());
  runtime.check(api.FillStringTensor(value, texts.data(), texts.size()));
  return owned;
}

std::optional<TensorData> from_value(const Runtime& runtime, OrtValue* value) {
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
  if (!is_numeric(static_cast<graph::ElementType>(type))) return std::nullopt;
  graph::Shape shape(rank);
  runtime.check(api.GetDimensions(info, shape.data(), rank));
  TensorData data = TensorData::zeros(static_cast<graph::ElementType>(type), shape);
  void* bytes = nullptr;
  runtime.check(api.GetTensorMutableData(value, &bytes));
  std::copy_n(static_cast<const char*>(bytes), data.bytes.size(), data.bytes.begin());
  return data;
}

Owned<OrtSessionOptions> make_options(const Runtime& runtime, const ModelSource& source,
                                      const SessionConfig& config) {
  const OrtApi& api = runtime.api();
  OrtSessionOptions* options = nullptr;
  runtime.check(api.CreateSessionOptions(&options));
  Owned<OrtSessionOptions> owned(options, api.ReleaseSessionOptions);
  runtime.check(api.SetIntraOpNumThreads(options, config.threads));
  runtime.check(api.SetSessionGraphOptimizationLevel(options, config.basic_only ? ORT_ENABLE_BASIC
                                                              : config.fuse     ? ORT_ENABLE_ALL
                                                                                : ORT_DISABLE_ALL));
  // Planning memory for later runs takes time that grows with the square of the graph's width.
  if (config.runs_only_once) runtime.check(api.DisableMemPattern(options));
  if (!config.profile_prefix.empty()) {
    runtime.check(api.EnableProfiling(options, config.profile_prefix.c_str()));
  }
  if (!config.optimized_model_path.empty()) {
    runtime.check(api.SetOptimizedModelFilePath(options, config.optimized_model_path.c_str()));
  }

  std::map<std::string, std::string> entries = config.options;
  if (config.runs_only_once) entries.emplace("session.disable_prepacking", "1");
  // Sessions take turns, and the idle one's threads must not spin on the other's cores.
  entries.emplace("session.force_spinning_stop", "1");
  if (!source.data_folder.empty()) {
    entries.emplace("session.model_external_initializers_file_folder_path", source.data_folder);
  }
  for (const auto& [key, value] : entries) {
    runtime.check(api.AddSessionConfigEntry(options, key.c_str(), value.c_str()));
  }

  for (const std::string& library : config.custom_op_libraries) {
    try {
      runtime.check(api.RegisterCustomOpsLibrary_V2(options, library.c_str()));
    } catch (const RuntimeError& error) {
      throw Error(fmt::format("--custom-ops {}: {}; give a library that exports RegisterCustomOps",
                              library, error.what()));
    }
  }
  try {
    append_provider(runtime, config.provider, *options);
  } catch (const RuntimeError& error) {
    throw Error(
        fmt::format("cannot start the {} provider: {}; check its installation and "
                    "--provider-option",
                    config.provider.name, error.what()));
  }
  return owned;
}

}  // namespace

Feeds::Feeds(const Runtime& runtime, Inputs& inputs) {
  for (auto& [name, data] : inputs) {
    names_.push_back(name.c_str());
    values_.push_back(owned_.emplace_back(to_value(runtime, data)).get());
  }
}

Session::Session(const Runtime& runtime, const ModelSource& source, const SessionConfig& config)
    : runtime_(runtime), session_(nullptr, runtime.api().ReleaseSession) {
  const OrtApi& api = runtime.api();
  const Owned<OrtSessionOptions> options = make_options(runtime, source, config);
  OrtSession* session = nullptr;
  runtime.check(
      source.bytes.empty()
          ? api.CreateSession(&runtime.environment(), source.path.c_str(), options.get(), &session)
          : api.CreateSessionFromArray(&runtime.environment(), source.bytes.data(),
                                       source.bytes.size(), options.get(), &session));
  session_.reset(session);

  size_t output_count = 0;
  runtime.check(api.SessionGetOutputCount(session, &output_count));
  OrtAllocator& allocator = default_allocator(runtime);
  for (size_t index = 0; index < output_count; ++index) {
    char* name = nullptr;
    runtime.check(api.SessionGetOutputName(session, index, &allocator, &name));
    output_names_.push_back(take_string(allocator, name));
  }
  for (const std::string& name : output_names_) output_name_pointers_.push_back(name.c_str());
  outputs_.resize(output_count);
}

OrtStatus* Session::fill_outputs(const Feeds& feeds) {
  return runtime_.api().Run(session_.get(), nullptr, feeds.names_.data(), feeds.values_.data(),
                            feeds.names_.size(), output_name_pointers_.data(), outputs_.size(),
                            outputs_.data());
}

void Session::run(const Feeds& feeds) {
  OrtStatus* const status = fill_outputs(feeds);
  for (OrtValue*& output : outputs_) runtime_.api().ReleaseValue(std::exchange(output, nullptr));
  runtime_.check(status);
}

std::map<std::string, TensorData> Session::compute(const Feeds& feeds) {
  OrtStatus* const status = fill_outputs(feeds);
  std::vector<Owned<OrtValue>> values;
  values.reserve(outputs_.size());
  for (OrtValue*& output : outputs_) {
    values.emplace_back(std::exchange(output, nullptr), runtime_.api().ReleaseValue);
  }
  runtime_.check(status);
  std::map<std::string, TensorData> results;
  for (size_t index = 0; index < values.size(); ++index) {
    if (auto data = from_value(runtime_, values[index].get()))
      results[output_names_[index]] = std::move(*data);
  }
  return results;
}

int64_t Session::profile_origin() const {
  uint64_t origin = 0;
  runtime_.check(runtime_.api().SessionGetProfilingStartTimeNs(session_.get(), &origin));
  return static_cast<int64_t>(origin);
}

std::filesystem::path Session::end_profiling() {
  OrtAllocator& allocator = default_allocator(runtime_);
  char* path = nullptr;
  runtime_.check(runtime_.api().SessionEndProfiling(session_.get(), &allocator, &path));
  return take_string(allocator, path);
}

}  // namespace layerprof::collect
