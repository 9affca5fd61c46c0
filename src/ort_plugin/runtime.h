// The host's ONNX Runtime, and the border between its error codes and our exceptions.
#pragma once

#include <onnxruntime_c_api.h>

#include <exception>
#include <string>
#include <vector>

#include "platform/error.h"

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

  // Runs the body of a callback. No exception may reach the runtime.
  template <typename Body>
  OrtStatus* guard(const Body& body) const noexcept {
    try {
      body();
      return nullptr;
    } catch (const std::exception& error) {
      return api_->CreateStatus(ORT_FAIL, error.what());
    }
  }

 private:
  const OrtApi* api_;
};

}  // namespace layerprof::ort_plugin
