// The ONNX Runtime that loaded the plugin, and conversions between its errors and our exceptions.
#pragma once

#include <onnxruntime_c_api.h>

#include <exception>
#include <new>
#include <optional>
#include <string>
#include <vector>

#include "engine/errors.h"
#include "ort_plugin/private_api.h"

namespace layerprof::ort_plugin {

// A process can hold several copies of the runtime, so this is passed around and not kept global.
class Runtime {
 public:
  explicit Runtime(const OrtApi& api) : api_(&api) {}

  const OrtApi* operator->() const { return api_; }
  const OrtEpApi& providers() const { return *api_->GetEpApi(); }

  // Throws Error if a call failed.
  void check(OrtStatus* status) const {
    if (status == nullptr) return;
    const std::string message = api_->GetErrorMessage(status);
    api_->ReleaseStatus(status);
    throw Error(message);
  }

  // The result of a call that returns it through its last parameter.
  template <typename Result, typename Object, typename Getter>
  Result get(Getter getter, Object* object) const {
    Result result{};
    check(getter(object, &result));
    return result;
  }

  // The result of a pair of calls that give a list's length and its elements.
  template <typename Element, typename Object, typename Counter, typename Getter>
  std::vector<const Element*> list(Counter counter, Getter getter, const Object* object) const {
    std::vector<const Element*> elements(get<size_t>(counter, object));
    if (!elements.empty()) check(getter(object, elements.data(), elements.size()));
    return elements;
  }

  // Runs the body of a callback, and turns any exception into a status. `sink` is told the cause of
  // a failure that is not the model's fault.
  template <typename Body>
  OrtStatus* guard(const Body& body, const Sink& sink = {}) const noexcept {
    const auto fail = [&](const std::exception& error, std::optional<Failure> cause) {
      if (cause && sink.on_failure != nullptr) sink.on_failure(sink.user, *cause, error.what());
      return api_->CreateStatus(ORT_FAIL, error.what());
    };
    try {
      body();
      return nullptr;
    } catch (const engine::GpuError& error) {
      return fail(error, Failure::gpu);
    } catch (const engine::GpuOutOfMemory& error) {
      return fail(error, Failure::gpu_memory);
    } catch (const engine::OutOfMemory& error) {
      return fail(error, Failure::host_memory);
    } catch (const std::bad_alloc& error) {
      return fail(error, Failure::host_memory);
    } catch (const std::exception& error) {
      return fail(error, std::nullopt);
    }
  }

 private:
  const OrtApi* api_;
};

}  // namespace layerprof::ort_plugin
