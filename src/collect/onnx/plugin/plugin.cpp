#include "collect/onnx/plugin/plugin.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <onnxruntime_c_api.h>

#include <new>
#include <utility>

#include "platform/text.h"

namespace layerprof::collect {
namespace {

constexpr int oldest_minor_version = 24;

std::string plugin_path() { return library_folder() / "liblayerprof_ort_plugin.so"; }

const OrtEpDevice* find_device(const Runtime& runtime) {
  const OrtEpDevice* const* devices = nullptr;
  size_t count = 0;
  runtime.check(runtime.api().GetEpDevices(&runtime.environment(), &devices, &count));
  for (const OrtEpDevice* const device : std::span(devices, count)) {
    if (std::string_view(runtime.api().EpDevice_EpName(device)) == ort_plugin::provider_name) {
      return device;
    }
  }
  return nullptr;
}

const ort_plugin::PrivateApi& private_api() {
  // Never closed: the runtime may unload its own handle while a sink is still registered.
  void* const library = dlopen(plugin_path().c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const entry = library != nullptr ? dlsym(library, ort_plugin::private_api_symbol) : nullptr;
  const ort_plugin::PrivateApi* const api =
      entry != nullptr
          ? reinterpret_cast<ort_plugin::GetPrivateApi>(entry)(ort_plugin::private_api_version)
          : nullptr;
  if (api == nullptr) {
    throw Error(fmt::format("{} is missing, or of another version; install layerprof again",
                            plugin_path()));
  }
  return *api;
}

[[noreturn]] void throw_failure(ort_plugin::Failure failure, const char* text) {
  switch (failure) {
    case ort_plugin::Failure::gpu:
      throw GpuError(text);
    case ort_plugin::Failure::gpu_memory:
      throw GpuOutOfMemory(text);
    case ort_plugin::Failure::host_memory:
      break;
  }
  throw std::bad_alloc();
}

}  // namespace

// The build folder and the installed package are laid out alike.
std::filesystem::path library_folder() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib";
}

const OrtEpDevice* load_plugin(const Runtime& runtime) {
  // Every version of the API is a prefix of one table, so a runtime this new has the calls below.
  if (runtime.version().starts_with("1.") &&
      number_after(runtime.version(), "1.").value_or(0) < oldest_minor_version) {
    throw Error(fmt::format(
        "the native engine needs ONNX Runtime 1.{} or later, and {} is {}; upgrade onnxruntime, or "
        "set LAYERPROF_ORT_LIBRARY to nothing to use the copy that comes with layerprof",
        oldest_minor_version, runtime.library_path(), runtime.version()));
  }
  if (const OrtEpDevice* const device = find_device(runtime)) return device;
  private_api();
  runtime.check(runtime.api().RegisterExecutionProviderLibrary(
      &runtime.environment(), ort_plugin::provider_name, plugin_path().c_str()));
  const OrtEpDevice* const device = find_device(runtime);
  if (device == nullptr) throw Error("ONNX Runtime found no processor for the native engine");
  return device;
}

void append_plugin(const Runtime& runtime, std::span<const char* const> keys,
                   std::span<const char* const> values, OrtSessionOptions& options) {
  const OrtEpDevice* const device = load_plugin(runtime);
  runtime.check(runtime.api().SessionOptionsAppendExecutionProvider_V2(
      &options, &runtime.environment(), &device, 1, keys.data(), values.data(), keys.size()));
}

template <typename Action>
void PluginSink::guard(void* sink, const Action& action) noexcept {
  PluginSink& self = *static_cast<PluginSink*>(sink);
  try {
    if (!self.failure_) action(self);
  } catch (...) {
    self.failure_ = std::current_exception();
  }
}

PluginSink::PluginSink(const Runtime& runtime, OnWarning on_warning, OnRun on_run,
                       const engine::Precisions* precisions)
    : on_warning_(std::move(on_warning)), on_run_(std::move(on_run)), precisions_(precisions) {
  load_plugin(runtime);
  ort_plugin::Sink sink{.user = this};
  sink.on_warning = [](void* user, const char* text) {
    guard(user, [&](PluginSink& self) {
      if (self.on_warning_) self.on_warning_(text);
    });
  };
  sink.on_failure = [](void* user, ort_plugin::Failure failure, const char* text) {
    guard(user, [&](PluginSink&) { throw_failure(failure, text); });
  };
  if (on_run_) {
    sink.on_run = [](void* user, const ort_plugin::GroupRun* run) {
      guard(user, [&](PluginSink& self) { self.on_run_(*run); });
    };
  }
  if (precisions_ != nullptr) {
    sink.choose_precision = [](void* user, const char* layer_key) {
      const engine::Precisions& chosen = *static_cast<PluginSink*>(user)->precisions_;
      const auto found = chosen.find(std::string_view(layer_key));
      return found != chosen.end() ? found->second : engine::Arithmetic::f32;
    };
  }
  api_ = &private_api();
  token_ = api_->add_sink(&sink);
}

PluginSink::~PluginSink() { api_->remove_sink(token_); }

void PluginSink::watch(Provider& provider) const {
  provider.options[ort_plugin::sink_option] = std::to_string(token_);
}

void PluginSink::check() {
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

}  // namespace layerprof::collect
