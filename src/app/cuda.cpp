#include "app/cuda.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <span>

#include "analyze/analyze.h"
#include "app/outputs.h"
#include "import/import.h"
#include "platform/cleanup.h"
#include "platform/files.h"
#include "platform/overwrites.h"
#include "platform/text.h"
#include "profile/lprof.h"
#include "report/formats.h"
#include "report/terminal_text.h"

namespace layerprof::app {
namespace {

namespace fs = std::filesystem;
namespace nvprof = report::nvprof;
using profile::Profile;

void refuse_to_replace(const fs::path& path, bool overwrites) {
  std::error_code ignored;
  if (overwrites || !fs::is_regular_file(path, ignored)) return;
  throw Error(fmt::format("{} exists already; -f replaces it", path.string()));
}

// As under nvprof, a file of any other name, such as out.nvvp, gets the profile.
bool names_report(const fs::path& path) {
  const std::string name = to_lower(path.filename().string());
  return std::ranges::any_of(report::formats(),
                             [&](const report::Format& one) { return name.ends_with(one.ending); });
}

void restore_mangled_names(Profile& profile) {
  for (profile::Site& site : profile.sites) {
    if (site.kind == profile::SiteKind::kernel && site.symbol != profile::StringId::empty) {
      site.name = site.op = site.symbol;
    }
  }
}

// In `-o resnet python bench.py resnet`, the argument only happens to match an earlier output.
bool is_earlier_output(const fs::path& path) {
  try {
    profile::ByteStream stream = profile::ByteStream::open(path.string());
    return import::own_file_kind(stream) != import::OwnFile::none;
  } catch (const Error&) {
    return false;
  }
}

// The files that we or the traced program may read, as far as the command line shows them.
std::vector<NamedFile> list_files_read(const CudaRequest& request) {
  if (!request.import_path.empty()) return {{"-i", request.import_path}};
  std::vector<NamedFile> inputs = {{"", "-"}};
  for (const std::string& word : request.trace.command) {
    for (const std::string& name : {word, word.substr(word.find('=') + 1)}) {
      std::error_code ignored;
      if (!fs::is_regular_file(name, ignored) || is_earlier_output(name)) continue;
      inputs.push_back({"the traced program's file", name});
    }
  }
  return inputs;
}

std::vector<NamedFile> list_outputs(const CudaRequest& request, int64_t process) {
  std::vector<NamedFile> outputs;
  outputs.reserve(request.outputs.size() + 1);
  for (const FilePattern& output : request.outputs) {
    outputs.push_back({"-o", output.for_process(process)});
  }
  if (request.log.file) outputs.push_back({"--log-file", request.log.file->for_process(process)});
  if (request.log.is_standard_output) outputs.push_back({"", "-"});
  return outputs;
}

class CudaJob {
 public:
  explicit CudaJob(const CudaRequest& request) : request_(request), log_(request.log) {
    report::check_options(request.options);
    refuse_overwrites(list_files_read(request), list_outputs(request, getpid()));
    for (const FilePattern& output : request.outputs) {
      check_writable(output.for_process(getpid()));
      if (!output.names_process()) refuse_to_replace(output.for_process(0), request.overwrites);
    }
  }

  CudaOutcome run(std::vector<std::string> notes) && {
    request_.import_path.empty() ? trace_program(notes) : read_file();
    // Only now are the names with %p known, and the files that the program itself has written.
    inputs_ = list_files_read(request_);
    if (!request_.demangle) std::ranges::for_each(profiles_, restore_mangled_names);
    report_ = analyze::analyze_profiles(profiles_);
    for (size_t index = 0; index < profiles_.size(); ++index) {
      // A pointer that owns nothing: the profiles outlive every use of the report.
      report_.results[index].recording = {std::shared_ptr<void>(), &profiles_[index]};
    }
    for (const std::string& note : notes) say(program_id_, "========", "Warning: ", note);

    std::vector<std::string> saved_lines(profiles_.size());
    for (const FilePattern& output : request_.outputs) save(output, saved_lines);
    // What could not be saved is at least shown.
    const bool prints = request_.prints_report || !outcome_.failures.empty();
    request_.own_layout ? print_own_layout() : print_as_nvprof(prints, saved_lines);

    const cupti::Ending& ending = outcome_.ending;
    if (ending.status != 0 || ending.signal != 0) {
      say(program_id_, "========", "Error: ",
          ending.signal != 0 ? fmt::format("Application received signal {}", ending.signal)
                             : fmt::format("Application returned non-zero code {}", ending.status));
    }
    std::ranges::move(std::move(log_).finish(inputs_), std::back_inserter(outcome_.failures));
    return std::move(outcome_);
  }

 private:
  struct Process {
    int64_t id;
    std::string command;
  };

  void trace_program(std::vector<std::string>& notes) {
    cupti::Trace trace = cupti::trace_program(request_.trace);
    program_id_ = trace.program_id;
    outcome_.ending = trace.ending;
    std::ranges::move(trace.problems, std::back_inserter(notes));
    for (cupti::TracedProcess& process : trace.processes) {
      processes_.push_back({process.id, std::move(process.command)});
      profiles_.push_back(std::move(process.profile));
    }
  }

  void read_file() {
    clean_up_on_interrupt();
    profile::ByteStream stream = profile::ByteStream::open(request_.import_path);
    profiles_ = import::read_profiles(stream);
  }

  int64_t process_id(size_t index) const {
    return processes_.empty() ? program_id_ : processes_[index].id;
  }

  std::string prefix_of(size_t index) const {
    return nvprof::prefix_for(processes_.empty() ? std::nullopt : std::optional(process_id(index)));
  }

  void say(int64_t process, std::string_view prefix, std::string_view level,
           const std::string& text) {
    if (request_.is_quiet) return;
    if (request_.own_layout) return outcome_.notes.push_back(text);
    log_.add(process, fmt::format("{} {}{}\n", prefix, level, report::printable(text)));
  }

  // With no %p in its name, one file holds every process.
  void save(const FilePattern& output, std::vector<std::string>& saved_lines) {
    const size_t count = output.names_process() && !processes_.empty() ? 1 : profiles_.size();
    for (size_t first = 0; first < profiles_.size(); first += count) {
      const fs::path path = output.for_process(process_id(first));
      const std::span profiles(&profiles_[first], count);
      try {
        refuse_overwrites(inputs_, std::array{NamedFile{"-o", path}});
        refuse_to_replace(path, request_.overwrites);
        if (!names_report(path)) {
          write_file(path, profile::to_lprof(profiles));
        } else if (count == profiles_.size()) {
          save_output(path, "", report_, request_.options);
        } else {
          save_output(path, "", {.results = {report_.results[first]}}, request_.options);
        }
        saved_lines[first + count - 1] +=
            fmt::format("{} Generated result file: {}\n", prefix_of(first + count - 1),
                        report::printable(fs::absolute(path).string()));
      } catch (const Error& error) {
        outcome_.failures.emplace_back(error.what());
      }
    }
  }

  void print_own_layout() {
    if (request_.is_quiet || profiles_.empty()) return;
    const report::Format& format = report::format_named(request_.own_layout->format);
    try {
      log_.add(program_id_, format.write(report_, request_.options));
    } catch (const Error& error) {  // A trace with no events must not hide the command's status.
      outcome_.failures.emplace_back(error.what());
    }
    std::ranges::move(report::problems_left_out(format, report_),
                      std::back_inserter(outcome_.notes));
  }

  void print_as_nvprof(bool prints_tables, const std::vector<std::string>& saved_lines) {
    if (request_.is_quiet) return;
    for (size_t index = 0; index < profiles_.size(); ++index) {
      const int64_t id = process_id(index);
      const std::string prefix = prefix_of(index);
      const analyze::Result& result = report_.results[index];
      if (!processes_.empty()) {
        const std::string& command = processes_[index].command;
        say(id, prefix, "",
            fmt::format("NVPROF is profiling process {}, command: {}", id, command));
        if (prints_tables) say(id, prefix, "Profiling application: ", command);
      }
      log_.add(id, prints_tables ? nvprof::write(profiles_[index], result, request_.layout, prefix)
                                 : nvprof::write_warnings(result, prefix));
      log_.add(id, saved_lines[index]);
    }
  }

  const CudaRequest& request_;
  CudaLog log_;
  std::vector<NamedFile> inputs_;
  int64_t program_id_ = getpid();
  std::vector<Profile> profiles_;
  std::vector<Process> processes_;  // One for each profile, unless they were read from a file.
  analyze::Report report_;
  CudaOutcome outcome_;
};

}  // namespace

CudaOutcome run_cuda(const CudaRequest& request, std::vector<std::string> notes) {
  return CudaJob(request).run(std::move(notes));
}

}  // namespace layerprof::app
