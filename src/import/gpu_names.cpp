#include "import/gpu_names.h"

#include <cxxabi.h>
#include <fmt/format.h>

#include <array>
#include <cstdlib>
#include <map>
#include <memory>

#include "platform/text.h"

namespace layerprof::import {
namespace {

std::string look_up(const std::map<int64_t, std::string_view>& names, std::string_view prefix,
                    int64_t id) {
  const auto found = names.find(id);
  return found != names.end()
             ? fmt::format("{}{}", prefix, found->second)
             : fmt::format("{} call {}", prefix == "cu" ? "driver" : "runtime", id);
}

}  // namespace

std::string memcpy_name(int64_t copy_kind) {
  constexpr std::array<std::string_view, 14> directions = {
      "",      " HtoD", " DtoH", " HtoA", " AtoH",         " AtoA",         " AtoD",
      " DtoA", " DtoD", " HtoH", " PtoP", " unified HtoD", " unified DtoH", " unified DtoD"};
  const bool is_known = copy_kind >= 0 && copy_kind < std::ssize(directions);
  return fmt::format("[CUDA memcpy{}]", directions[is_known ? copy_kind : 0]);
}

profile::SiteKind kind_of_activity(std::string_view name) {
  const std::string start = to_lower(name.substr(0, 32));
  if (!start.starts_with('[') && !start.starts_with("mem")) return profile::SiteKind::kernel;
  if (contains(start, "memcpy")) return profile::SiteKind::memcpy;
  return contains(start, "memset") ? profile::SiteKind::memset : profile::SiteKind::kernel;
}

bool is_api_function(std::string_view name) {
  const size_t capital = name.find_first_not_of("abcdefghijklmnopqrstuvwxyz");
  const std::string_view prefix = name.substr(0, capital);
  return (prefix == "cuda" || prefix == "cu" || prefix == "hip") && capital < name.size() &&
         name[capital] >= 'A' && name[capital] <= 'Z' &&
         name.find_first_of("(<") == std::string_view::npos;
}

std::string_view api_name(std::string_view versioned) {
  for (size_t mark = 0; (mark = versioned.rfind("_v")) != std::string_view::npos;) {
    if (!is_digits(versioned.substr(mark + 2))) break;
    versioned = versioned.substr(0, mark);
  }
  return versioned;
}

std::string runtime_call_name(int64_t id) {
  static const std::map<int64_t, std::string_view> names = {{3, "GetDeviceCount"},
                                                            {4, "GetDeviceProperties"},
                                                            {8, "ConfigureCall"},
                                                            {9, "SetupArgument"},
                                                            {10, "GetLastError"},
                                                            {11, "PeekAtLastError"},
                                                            {13, "Launch"},
                                                            {15, "FuncGetAttributes"},
                                                            {16, "SetDevice"},
                                                            {17, "GetDevice"},
                                                            {20, "Malloc"},
                                                            {21, "MallocPitch"},
                                                            {22, "Free"},
                                                            {25, "MallocHost"},
                                                            {26, "FreeHost"},
                                                            {27, "HostAlloc"},
                                                            {30, "MemGetInfo"},
                                                            {31, "Memcpy"},
                                                            {39, "MemcpyToSymbol"},
                                                            {40, "MemcpyFromSymbol"},
                                                            {41, "MemcpyAsync"},
                                                            {49, "Memset"},
                                                            {51, "MemsetAsync"},
                                                            {126, "ThreadSynchronize"},
                                                            {129, "StreamCreate"},
                                                            {130, "StreamDestroy"},
                                                            {131, "StreamSynchronize"},
                                                            {132, "StreamQuery"},
                                                            {133, "EventCreate"},
                                                            {134, "EventCreateWithFlags"},
                                                            {135, "EventRecord"},
                                                            {136, "EventDestroy"},
                                                            {137, "EventSynchronize"},
                                                            {138, "EventQuery"},
                                                            {139, "EventElapsedTime"},
                                                            {147, "StreamWaitEvent"},
                                                            {160, "MemcpyPeer"},
                                                            {161, "MemcpyPeerAsync"},
                                                            {164, "DeviceReset"},
                                                            {165, "DeviceSynchronize"},
                                                            {198, "StreamCreateWithFlags"},
                                                            {200, "DeviceGetAttribute"},
                                                            {201, "StreamDestroy"},
                                                            {202, "StreamCreateWithPriority"},
                                                            {206, "MallocManaged"},
                                                            {211, "LaunchKernel"},
                                                            {269, "LaunchCooperativeKernel"},
                                                            {311, "GraphLaunch"},
                                                            {373, "MallocAsync"},
                                                            {375, "FreeAsync"},
                                                            {430, "LaunchKernelExC"},
                                                            {440, "GetDeviceProperties"}};
  return look_up(names, "cuda", id);
}

std::string driver_call_name(int64_t id) {
  static const std::map<int64_t, std::string_view> names = {{1, "Init"},
                                                            {2, "DriverGetVersion"},
                                                            {3, "DeviceGet"},
                                                            {4, "DeviceGetCount"},
                                                            {5, "DeviceGetName"},
                                                            {9, "DeviceGetAttribute"},
                                                            {17, "CtxSynchronize"},
                                                            {19, "ModuleLoadData"},
                                                            {20, "ModuleLoadDataEx"},
                                                            {126, "StreamSynchronize"},
                                                            {235, "CtxCreate"},
                                                            {243, "MemAlloc"},
                                                            {245, "MemFree"},
                                                            {259, "DeviceTotalMem"},
                                                            {276, "MemcpyHtoD"},
                                                            {278, "MemcpyDtoH"},
                                                            {307, "LaunchKernel"},
                                                            {332, "DeviceGetPCIBusId"},
                                                            {386, "DevicePrimaryCtxRetain"},
                                                            {482, "DeviceGetUuid"}};
  return look_up(names, "cu", id);
}

std::string demangle(const std::string& name) {
  // The demangler recurses, and real names are a few hundred bytes.
  constexpr size_t longest_name = 2048;
  if (!name.starts_with("_Z") || name.size() > longest_name) return name;
  const std::unique_ptr<char, decltype(&std::free)> plain(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return plain ? plain.get() : name;
}

}  // namespace layerprof::import
