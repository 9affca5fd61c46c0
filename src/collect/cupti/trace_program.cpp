#include "collect/cupti/trace_program.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <set>
#include <thread>

#include "collect/cupti/record_reader.h"
#include "platform/cleanup.h"
#include "platform/environment.h"
#include "platform/files.h"
#include "platform/nvidia_driver.h"
#include "platform/text.h"

namespace layerprof::cupti {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Variables = std::map<std::string, std::string>;

constexpr const char* cuda_injection = "CUDA_INJECTION64_PATH";
constexpr const char* nvtx_injection = "NVTX_INJECTION64_PATH";
constexpr auto polling_period = 20ms;

// The build folder and the installed package are laid out alike.
fs::path recorder_path() {
  const fs::path program = fs::read_symlink("/proc/self/exe");
  return program.parent_path().parent_path() / "lib" / "liblayerprof_cupti.so";
}

// Throws an Error that says why the program cannot be traced.
std::unique_ptr<TemporaryPath> prepare(const Settings& settings, Variables& variables) {
  if (const auto holder = environment_variable(cuda_injection)) {
    throw Error(fmt::format(
        "CUDA takes one tool at a time, and {} has it ({}); run the program under one of the two",
        *holder, cuda_injection));
  }
  const fs::path recorder = recorder_path();
  if (access(recorder.c_str(), R_OK) != 0) {
    throw Error(fmt::format("{} is missing; install layerprof again", recorder.string()));
  }
  std::unique_ptr<TemporaryPath> folder(new TemporaryPath(TemporaryPath::folder()));
  const RecorderConfig config{settings, getpid()};
  write_file(folder->path() / config_name, {reinterpret_cast<const char*>(&config), sizeof config});
  variables = {
      {cuda_injection, recorder}, {nvtx_injection, recorder}, {folder_variable, folder->path()}};
  return folder;
}

// Tells the recorders that are still running to flush and stop, and waits up to 3 s for them.
void stop_recorders(const fs::path& folder) {
  std::error_code ignored;
  if (!fs::remove(folder / config_name, ignored)) return;
  const auto is_recording = [](const RecordFile& file) {
    return file.header.state == RecorderState::recording && kill(file.header.process, 0) == 0;
  };
  const Clock::time_point deadline = Clock::now() + 3s;
  while (std::ranges::any_of(list_record_files(folder), is_recording) && Clock::now() < deadline) {
    std::this_thread::sleep_for(polling_period);
  }
}

// Whether the program outlasts its timeout. That counts from when CUDA starts or, if there is no
// recorder to report the start, from now.
bool outlasts(ChildProcess& child, std::chrono::milliseconds timeout, const TemporaryPath* folder) {
  const auto has_started = [](const RecordFile& file) { return file.header.has_started_cuda != 0; };
  while (folder != nullptr &&
         std::ranges::none_of(list_record_files(folder->path()), has_started)) {
    if (child.wait(polling_period)) return false;
  }
  return !child.wait(timeout);
}

void run(const TraceRequest& request, const Variables& variables, const TemporaryPath* folder,
         Trace& trace) {
  ChildProcess child(request.command, variables);
  trace.program_id = child.id();
  if (request.timeout && outlasts(child, *request.timeout, folder)) {
    trace.problems.emplace_back("Execution timeout, stopping the application...");
    if (folder != nullptr) stop_recorders(folder->path());
    child.send(SIGTERM);
    if (!child.wait(5s)) child.send(SIGKILL);
  }
  std::optional<Ending> ending;
  while (!ending) ending = child.wait(1h);
  trace.ending = *ending;
}

std::string not_traced(std::string_view reason) {
  return fmt::format("Nothing was profiled: {}.", reason);
}

// It is only a hint: launches into a graph that is never run also leave no kernels.
void check_kernels(profile::Profile& profile) {
  const auto is_kernel = [](const profile::Site& site) {
    return site.kind == profile::SiteKind::kernel;
  };
  const auto is_launch = [&](const profile::Site& site) {
    return site.kind == profile::SiteKind::api &&
           contains(profile.strings[site.name], "LaunchKernel");
  };
  const bool is_explained = profile.context.has_warning(profile::WarningKind::events_lost);
  if (is_explained || std::ranges::any_of(profile.sites, is_kernel) ||
      std::ranges::none_of(profile.sites, is_launch)) {
    return;
  }
  profile.context.warnings.push_back(
      {profile::WarningKind::events_lost,
       "Kernels were launched, and none was recorded. Either the launches failed, or this libcupti "
       "is older than the GPU; LAYERPROF_CUPTI_LIBRARY chooses another."});
}

void add_process(const RecordFile& file, const Settings& settings, Trace& trace) {
  TracedProcess process{file.header.process, to_valid_utf8(file.header.command.data()),
                        read_records(file)};
  profile::Context& context = process.profile.context;
  if (settings.gpu_work) check_kernels(process.profile);
  if (process.profile.spans.empty() && !settings.from_start && context.warnings.empty()) {
    trace.problems.push_back(
        fmt::format("With --profile-from-start off, process {} recorded nothing; it has to call "
                    "cudaProfilerStart before its work.",
                    process.id));
  }
  // A saved profile holds no folder names.
  context.subject = fs::path(process.command.substr(0, process.command.find(' '))).filename();
  trace.processes.push_back(std::move(process));
}

void collect(const fs::path& folder, const Settings& settings, Trace& trace) {
  int64_t descendants = 0;
  std::set<std::string> refusals;
  for (const RecordFile& file : list_record_files(folder)) {
    if (file.header.has_started_cuda == 0) continue;
    if (file.header.state == RecorderState::not_selected) {
      ++descendants;
    } else if (file.header.state == RecorderState::failed) {
      refusals.insert(to_valid_utf8(file.header.problem.data()));
    } else {
      add_process(file, settings, trace);
    }
  }
  for (TracedProcess& process : trace.processes) {
    if (trace.processes.size() > 1)
      process.profile.context.subject += fmt::format(" [{}]", process.id);
  }

  // With no GPU, whatever else went wrong follows from that.
  const auto has_used_gpu = [](const TracedProcess& process) {
    return std::ranges::any_of(process.profile.tracks, [](const profile::Track& track) {
      return track.device.has_value();
    });
  };
  if (std::ranges::none_of(trace.processes, has_used_gpu)) {
    if (const std::optional<std::string> problem = find_driver_problem()) {
      std::erase_if(trace.processes, [](const auto& one) { return one.profile.spans.empty(); });
      return trace.problems.push_back(not_traced(*problem));
    }
  }
  for (const std::string& refusal : refusals) {
    trace.problems.push_back(trace.processes.empty()
                                 ? not_traced(refusal)
                                 : fmt::format("A process was not profiled: {}.", refusal));
  }
  if (descendants > 0) {
    trace.problems.push_back(
        fmt::format("{} that the program started used CUDA, and {} not profiled; add "
                    "--profile-child-processes.",
                    descendants == 1 ? "A process" : fmt::format("{} processes", descendants),
                    descendants == 1 ? "was" : "were"));
  } else if (trace.processes.empty() && refusals.empty()) {
    trace.problems.push_back(
        not_traced("the program made no CUDA calls, or made them where our environment variables "
                   "do not reach, as under sudo or in a container"));
  }
}

}  // namespace

Trace trace_program(const TraceRequest& request) {
  Trace trace;
  Variables variables;
  std::unique_ptr<TemporaryPath> folder;
  try {
    folder = prepare(request.settings, variables);
  } catch (const Error& error) {
    trace.problems.push_back(not_traced(error.what()));
  }
  run(request, variables, folder.get(), trace);
  clean_up_on_interrupt();
  if (!folder) return trace;
  stop_recorders(folder->path());
  collect(folder->path(), request.settings, trace);
  return trace;
}

}  // namespace layerprof::cupti
