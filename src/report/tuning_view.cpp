#include "report/tuning_view.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "platform/text.h"

namespace layerprof::report {
namespace {

// JSON's strings are Python's too.
std::string quoted_text(const std::string& text) {
  profile::JsonWriter json;
  json.value(text);
  return json.text();
}

double speed_up(const profile::ErrorBudget& budget, const profile::TradeOff& mix) {
  return static_cast<double>(budget.trade_offs.front().time) / static_cast<double>(mix.time);
}

// The measured mixes whose speeds differ clearly.
std::string list_other_limits(const profile::ErrorBudget& budget) {
  constexpr double least_step = 1.08;
  std::vector<std::string> others;
  double last_speed = 1;
  for (const profile::TradeOff& mix : budget.trade_offs) {
    const double speed = speed_up(budget, mix);
    if (!mix.is_chosen && speed < least_step * last_speed) continue;
    last_speed = std::max(speed, last_speed);
    if (!mix.is_chosen) others.push_back(fmt::format("{:.2f}x at {:.1e}", speed, mix.error));
  }
  if (others.empty()) return "";
  return fmt::format(
      "Other limits, over the engine at full precision: {}. They need no new search.",
      fmt::join(others, ", "));
}

}  // namespace

std::string describe_tuning(const profile::Tuning& tuning) {
  if (tuning.problems == 0) {
    return "Nothing to tune: the engine takes no part of this model. It takes convolutions, matrix "
           "products and attention, in float32 or quantised, with constant weights.";
  }
  std::string text = fmt::format(
      "Tuned {} in {:.1f} s, with {}; {}.", counted(tuning.problems, "distinct problem"),
      static_cast<double>(tuning.time) / 1e9, counted(tuning.trials, "new trial"),
      tuning.plan.empty() ? "nothing helps, so no plan was written" : "the plan is " + tuning.plan);
  if (tuning.ran_out_of_time) text += " Time ran out: the same command goes on from here.";
  if (tuning.vetoed && !tuning.plan.empty())
    text += " The engine was slower, so the plan leaves this model to the runtime.";
  return text;
}

std::vector<std::string> describe_error_budget(const profile::Tuning& tuning) {
  if (!tuning.error_budget || tuning.error_budget->layers == 0) return {};
  const profile::ErrorBudget& budget = *tuning.error_budget;
  const auto chosen = std::ranges::find(budget.trade_offs, true, &profile::TradeOff::is_chosen);
  if (chosen == budget.trade_offs.end()) return {};
  std::vector<std::string> lines;
  if (chosen->lowered_layers > 0) {
    lines.push_back(fmt::format(
        "The error is {:.1e}, within the limit of {:.1e}, on {} kept out of the search. {} of {} "
        "have a lower precision, which makes the engine {:.2f}x as fast.",
        budget.error, budget.max_error, counted(budget.kept_samples, "sample"),
        chosen->lowered_layers, counted(budget.layers, "layer"), speed_up(budget, *chosen)));
  } else if (budget.trade_offs.size() > 1) {
    lines.push_back(fmt::format(
        "No lower precision stays within an error of {:.1e}, so every layer keeps its own.",
        budget.max_error));
  } else {
    lines.emplace_back("No lower precision is faster here, so every layer keeps its own.");
  }
  lines.push_back(list_other_limits(budget));
  std::erase(lines, "");
  return lines;
}

std::vector<std::string> python_lines(const profile::Recipe& recipe) {
  constexpr size_t longest_line = 100;
  std::vector<std::string> lines = {
      "options = onnxruntime.SessionOptions()",
      fmt::format("options.intra_op_num_threads = {}", recipe.threads)};
  if (recipe.settings_gain > 1) {
    lines.insert(lines.begin(), fmt::format("# These settings make it a further {:.2f}x as fast.",
                                            recipe.settings_gain));
  }
  if (recipe.stops_spinning) {
    lines.emplace_back(
        R"(options.add_session_config_entry("session.intra_op.allow_spinning", "0"))");
  }
  if (recipe.is_basic_only) {
    lines.emplace_back(
        "options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC");
  }
  std::vector<std::string> arguments = {quoted_text(recipe.model), "options"};
  if (!recipe.plan.empty()) arguments.push_back("plan=" + quoted_text(recipe.plan));
  if (!recipe.device.empty()) arguments.push_back("device=" + quoted_text(recipe.device));
  if (!recipe.precision.empty()) arguments.push_back("precision=" + quoted_text(recipe.precision));
  const std::string call =
      fmt::format("session = {}(", recipe.plan.empty() ? "onnxruntime.InferenceSession"
                                                       : "layerprof.inference_session");
  lines.push_back(fmt::format("{}{})", call, fmt::join(arguments, ", ")));
  if (lines.back().size() <= longest_line) return lines;
  lines.back() = call;
  for (const std::string& argument : arguments) lines.push_back(fmt::format("    {},", argument));
  lines.emplace_back(")");
  return lines;
}

std::string describe_divergence(const profile::Context& context) {
  const profile::Divergence& divergence = context.divergence.value();
  const std::string& name = context.contender_name();
  if (!divergence.error) {
    return fmt::format(
        "The outputs of {} differ in their shapes or in where they are finite, or are not numbers.",
        name);
  }
  if (*divergence.error == 0) return fmt::format("The outputs of {} are identical.", name);
  std::string text = fmt::format("The outputs of {} differ by {:.1e} (relative L2 error).", name,
                                 *divergence.error);
  if (divergence.layer_error) {
    text += fmt::format(" The error first grows in {}, to {:.1e}.", divergence.layer,
                        *divergence.layer_error);
  }
  return text;
}

void write_tuning(profile::JsonWriter& json, const std::optional<profile::Tuning>& tuning) {
  if (!tuning) {
    json.null();
    return;
  }
  const std::optional<profile::ErrorBudget>& budget = tuning->error_budget;
  json.begin_object();
  json.key("plan").value(tuning->plan.empty() ? std::nullopt : std::optional(tuning->plan));
  json.key("time_s").value(static_cast<double>(tuning->time) / 1e9);
  json.key("problems").value(tuning->problems);
  json.key("trials").value(tuning->trials);
  json.key("ran_out_of_time").value(tuning->ran_out_of_time);
  json.key("vetoed").value(tuning->vetoed);
  json.key("max_error").value(budget ? std::optional(budget->max_error) : std::nullopt);
  json.key("error").value(budget ? std::optional(budget->error) : std::nullopt);
  json.key("trade_offs").begin_array();
  for (const profile::TradeOff& mix :
       budget ? budget->trade_offs : std::vector<profile::TradeOff>()) {
    json.begin_object();
    json.key("error").value(mix.error);
    json.key("ms").value(static_cast<double>(mix.time) / 1e6);
    json.key("lowered_layers").value(mix.lowered_layers);
    json.key("chosen").value(mix.is_chosen);
    json.end_object();
  }
  json.end_array();
  json.key("python").value(
      tuning->recipe ? std::optional(fmt::to_string(fmt::join(python_lines(*tuning->recipe), "\n")))
                     : std::nullopt);
  json.end_object();
}

void write_divergence(profile::JsonWriter& json,
                      const std::optional<profile::Divergence>& divergence) {
  if (!divergence) {
    json.null();
    return;
  }
  json.begin_object();
  json.key("error").value(divergence->error);
  json.key("layer").value(divergence->layer_error ? std::optional(divergence->layer)
                                                  : std::nullopt);
  json.key("layer_error").value(divergence->layer_error);
  json.end_object();
}

}  // namespace layerprof::report
