#include "platform/processor.h"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <filesystem>
#include <optional>

#include "platform/control_group.h"
#include "platform/files.h"
#include "platform/text.h"

namespace layerprof {
namespace {

namespace fs = std::filesystem;

std::string read_line(const fs::path& path) {
  return std::string(trim(try_read_file(path).value_or("")));
}

std::vector<int64_t> numbers_in(std::string_view line) {
  std::vector<int64_t> numbers;
  for (const std::string_view word : split(line, ' ')) {
    if (const auto number = parse_number<int64_t>(word)) numbers.push_back(*number);
  }
  return numbers;
}

fs::path cpu_folder(int cpu) { return fmt::format("/sys/devices/system/cpu/cpu{}", cpu); }

std::vector<int> allowed_cpus() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return {0};
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
  }
  return cpus;
}

int within_quota(int cores) {
  for (const fs::path& group : control_group_folders("cpu")) {
    std::vector<int64_t> quota = numbers_in(read_line(group / "cpu.max"));
    if (quota.empty()) {
      quota = numbers_in(read_line(group / "cpu.cfs_quota_us") + " " +
                         read_line(group / "cpu.cfs_period_us"));
    }
    if (quota.size() == 2 && quota[0] > 0 && quota[1] > 0) {
      cores = static_cast<int>(std::clamp<int64_t>(quota[0] / quota[1], 1, cores));
    }
  }
  return cores;
}

std::string processor_name() {
  const std::string listing = try_read_file("/proc/cpuinfo").value_or("");
  std::map<std::string_view, std::string_view> fields;
  for (const std::string_view line : split(listing, '\n')) {
    const size_t colon = line.find(':');
    if (colon == std::string_view::npos) continue;
    fields.emplace(trim(line.substr(0, colon)), trim(line.substr(colon + 1)));
  }
  if (fields.contains("cpu family")) {
    return fmt::format("{} (family {}, model {})", fields["model name"], fields["cpu family"],
                       fields["model"]);
  }
  if (fields.contains("CPU part")) {
    return fmt::format("Arm (implementer {}, part {})", fields["CPU implementer"],
                       fields["CPU part"]);
  }
  return "unknown processor";
}

std::vector<int64_t> data_cache_bytes(int cpu) {
  std::vector<int64_t> sizes;
  for (int index = 0;; ++index) {
    const fs::path cache = cpu_folder(cpu) / fmt::format("cache/index{}", index);
    const std::optional<int64_t> kibibytes = number_after(read_line(cache / "size"), "");
    if (!kibibytes) return sizes;
    if (read_line(cache / "type") != "Instruction") sizes.push_back(*kibibytes * 1024);
  }
}

double share(int64_t part, int64_t rest) {
  return part <= 0 ? 0.0 : static_cast<double>(part) / static_cast<double>(part + rest);
}

}  // namespace

std::vector<std::vector<int>> allowed_cores() {
  std::map<std::string, std::vector<int>> cpus_by_core;
  for (const int cpu : allowed_cpus()) {
    const std::string siblings = read_line(cpu_folder(cpu) / "topology/thread_siblings_list");
    cpus_by_core[siblings.empty() ? std::to_string(cpu) : siblings].push_back(cpu);
  }
  std::vector<std::vector<int>> cores;
  cores.reserve(cpus_by_core.size());
  for (auto& [core, cpus] : cpus_by_core) cores.push_back(std::move(cpus));
  return cores;
}

int available_cores() { return within_quota(static_cast<int>(allowed_cores().size())); }

Processor detect_processor() {
  return {.name = processor_name(),
          .cores = available_cores(),
          .cache_bytes = data_cache_bytes(allowed_cpus().front())};
}

ContentionMeter::ContentionMeter() : start_(take_reading()) {}

ContentionMeter::Reading ContentionMeter::take_reading() {
  Reading reading;
  std::error_code ignored;
  for (const auto& task : fs::directory_iterator("/proc/self/task", ignored)) {
    const std::vector<int64_t> times = numbers_in(read_line(task.path() / "schedstat"));
    if (times.size() >= 2) reading.threads[task.path().filename()] = {times[0], times[1]};
  }
  // The first line of /proc/stat: user, nice, system, idle, iowait, irq, softirq, steal.
  const std::string totals = read_line("/proc/stat");
  if (const auto ticks = numbers_in(split(totals, '\n').front()); ticks.size() >= 8) {
    reading.busy_ticks = ticks[0] + ticks[1] + ticks[2];
    reading.stolen_ticks = ticks[7];
  }
  return reading;
}

double ContentionMeter::waiting_share() const {
  const Reading now = take_reading();
  ThreadTimes sum;
  for (const auto& [thread, times] : now.threads) {
    const auto earlier = start_.threads.find(thread);
    const ThreadTimes before = earlier == start_.threads.end() ? ThreadTimes{} : earlier->second;
    sum.running_ns += times.running_ns - before.running_ns;
    sum.waiting_ns += times.waiting_ns - before.waiting_ns;
  }
  // Ticks are hundredths of a second: a share of a handful of them means nothing.
  constexpr int64_t fewest_ticks = 50;
  const int64_t busy = std::max(now.busy_ticks - start_.busy_ticks, fewest_ticks);
  return std::max(share(sum.waiting_ns, sum.running_ns),
                  share(now.stolen_ticks - start_.stolen_ticks, busy));
}

}  // namespace layerprof
