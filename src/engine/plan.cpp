#include "engine/plan.h"

#include <fmt/format.h>

#include <algorithm>

#include "platform/files.h"
#include "platform/text.h"

namespace layerprof::engine {
namespace {

constexpr std::string_view header = "layerprof plan ";
constexpr int first_version_with_bands = 2;
constexpr int first_version_with_precisions = 3;

std::string checksum_line(std::string_view body) {
  return fmt::format("checksum {:016x}", fingerprint(body));
}

// A line is fields separated by bars. The first field says what kind of line it is.
bool parse_line(std::string_view line, Plan& plan, PlanSection*& section) {
  std::vector<std::string_view> fields = split(line, '|');
  for (std::string_view& field : fields) field = trim(field);
  if (fields[0] == "threads" && fields.size() >= 3) {
    const std::optional<int> threads = parse_number<int>(fields[1]);
    // The processor's name is the rest of the line, whatever it holds.
    const std::string_view processor = trim(line.substr(line.find('|', line.find('|') + 1) + 1));
    if (threads) section = &plan[{std::string(processor), *threads}];
    return threads.has_value();
  }
  if (section == nullptr) return false;
  if (fields[0] == "veto" && fields.size() == 2) return section->vetoes.emplace(fields[1]).second;
  if (fields[0] == "bands" && fields.size() == 3) {
    const std::optional<int64_t> bytes = parse_number<int64_t>(fields[2]);
    return bytes >= 0 && section->bands.emplace(fields[1], *bytes).second;
  }
  if (fields[0] == "precision" && fields.size() == 3) {
    const std::optional<Arithmetic> arithmetic = arithmetic_named(fields[2]);
    return arithmetic && section->precisions.emplace(fields[1], *arithmetic).second;
  }
  if (fields.size() != 4) return false;
  const std::optional<Problem> problem = parse_problem(fields[0], fields[1]);
  const std::optional<Choice> choice = parse_choice(fields[2]);
  const std::optional<int> trials = parse_number<int>(fields[3]);
  return problem && choice && trials >= 0 &&
         section->entries.emplace(*problem, PlanEntry{*choice, *trials}).second;
}

int oldest_version_that_holds(const Plan& plan) {
  int version = 1;
  for (const auto& [target, section] : plan) {
    if (!section.bands.empty()) version = std::max(version, first_version_with_bands);
    if (!section.precisions.empty()) version = std::max(version, first_version_with_precisions);
    for (const auto& [problem, entry] : section.entries) {
      version = std::max(version, plan_version_of(problem));
    }
  }
  return version;
}

// A line for each, in the order of their keys.
std::string format_entries(const PlanSection& section) {
  std::multimap<std::string, std::string> lines;
  for (const auto& [problem, entry] : section.entries) {
    const std::string key = key_of(problem);
    lines.emplace(key, fmt::format("{} | {} | {} | {}\n", plan_tag_of(problem), key,
                                   to_text(entry.choice), entry.trials));
  }
  std::string text;
  for (const auto& [key, line] : lines) text += line;
  return text;
}

std::string describe(const PlanTarget& target) {
  if (target.threads == 0) return target.processor;
  return fmt::format("{} on {}", counted(target.threads, "thread"), target.processor);
}

}  // namespace

uint64_t fingerprint(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char character : text) {
    hash = (hash ^ static_cast<unsigned char>(character)) * 0x100000001b3;
  }
  return hash;
}

std::string format_plan(const Plan& plan) {
  std::string text = fmt::format("{}{}\n", header, oldest_version_that_holds(plan));
  for (const auto& [target, section] : plan) {
    text += fmt::format("threads | {} | {}\n", target.threads, target.processor);
    text += format_entries(section);
    for (const auto& [group, bytes] : section.bands) {
      text += fmt::format("bands | {} | {}\n", group, bytes);
    }
    for (const auto& [layer, arithmetic] : section.precisions) {
      text += fmt::format("precision | {} | {}\n", layer, name_of(arithmetic));
    }
    for (const std::string& group : section.vetoes) text += fmt::format("veto | {}\n", group);
  }
  return text + checksum_line(text) + '\n';
}

Plan parse_plan(std::string_view text) {
  if (header.starts_with(text)) throw DamagedPlan("is damaged: it is empty or cut short");
  if (!text.starts_with(header)) throw Error("is not a layerprof plan");
  const std::vector<std::string_view> lines = split(trim(text), '\n');
  const std::optional<int> version = parse_number<int>(trim(lines[0].substr(header.size() - 1)));
  if (version > newest_plan_version()) {
    throw Error(fmt::format("has format version {}, and this layerprof reads up to version {}",
                            *version, newest_plan_version()));
  }

  // Line endings do not count, so a plan survives being checked out on another system.
  std::string body;
  for (size_t index = 0; index + 1 < lines.size(); ++index) body.append(trim(lines[index])) += '\n';
  if (version < 1 || trim(lines.back()) != checksum_line(body)) {
    throw DamagedPlan("is damaged: its checksum does not match");
  }
  Plan plan;
  PlanSection* section = nullptr;
  for (size_t index = 1; index + 1 < lines.size(); ++index) {
    if (!parse_line(lines[index], plan, section)) {
      throw DamagedPlan(fmt::format("is damaged: line {} makes no sense", index + 1));
    }
  }
  return plan;
}

UsablePlan load_plan(const std::string& path, const PlanTarget& target) {
  const std::string text = read_file(path);
  std::string fault;
  try {
    Plan plan = parse_plan(text);
    if (plan.contains(target)) return {std::move(plan[target])};
    fault = plan.empty() ? "is empty"
                         : fmt::format("was tuned for {}, not for {}",
                                       describe(plan.begin()->first), describe(target));
  } catch (const Error& error) {
    fault = error.what();
  }
  return {.warning = fmt::format("the plan {} {}. The default kernels are used; `layerprof tune` "
                                 "makes a plan for this machine",
                                 std::filesystem::path(path).filename().string(), fault)};
}

}  // namespace layerprof::engine
