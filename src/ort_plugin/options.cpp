#include "ort_plugin/options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>

#include "platform/text.h"

namespace layerprof::ort_plugin {
namespace {

// Options are text, so a sink is passed as a token. If its address were passed instead, any
// session's options could make the plugin call arbitrary code.
struct SinkRegistry {
  std::mutex mutex;
  std::map<uint64_t, Sink> sinks;
  uint64_t last_token = 0;
};

SinkRegistry& registry() {
  static SinkRegistry instance;
  return instance;
}

uint64_t add_sink(const Sink* sink) {
  const std::scoped_lock lock(registry().mutex);
  registry().sinks[++registry().last_token] = *sink;
  return registry().last_token;
}

void remove_sink(uint64_t token) {
  const std::scoped_lock lock(registry().mutex);
  registry().sinks.erase(token);
}

Sink find_sink(std::string_view token) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().sinks.find(parse_number<uint64_t>(token).value_or(0));
  if (found == registry().sinks.end()) throw Error("the option 'sink' is for layerprof's own use");
  return found->second;
}

void expect_one_of(std::string_view key, std::string_view value,
                   std::initializer_list<std::string_view> allowed) {
  if (std::ranges::find(allowed, value) != allowed.end()) return;
  throw Error(fmt::format("{}'s option '{}' is '{}', but this build knows only {}", provider_name,
                          key, value, fmt::join(allowed.begin(), allowed.end(), " and ")));
}

void set_option(Options& options, std::string_view key, std::string_view value) {
  if (key == "plan") {
    options.plan = value;
  } else if (key == "threads") {
    constexpr int most_threads = 4096;
    options.threads = parse_number<int>(value).value_or(-1);
    if (options.threads < 0 || options.threads > most_threads) {
      throw Error(fmt::format("{}'s option 'threads' is '{}'; expected a number from 0 to {}",
                              provider_name, value, most_threads));
    }
  } else if (key == "fuse") {
    expect_one_of(key, value, {"0", "1"});
    options.fuses = value == "1";
  } else if (key == "claim") {
    expect_one_of(key, value, {"worthwhile", "everything"});
    options.claim_rule =
        value == "everything" ? engine::ClaimRule::everything : engine::ClaimRule::worthwhile;
  } else if (key == "instructions") {
    options.instructions = value;
  } else if (key == band_option) {
    options.band_bytes = parse_number<int64_t>(value).value_or(-1);
    if (options.band_bytes < 0) {
      throw Error(fmt::format("{}'s option '{}' is '{}'; expected a size, or 0 for no bands",
                              provider_name, key, value));
    }
  } else if (key == sink_option) {
    options.sink = find_sink(value);
  } else {
    throw Error(
        fmt::format("{} has no option '{}'. It has plan, threads, device, precision, fuse, "
                    "claim, instructions and band_bytes",
                    provider_name, key));
  }
}

}  // namespace

Options read_options(const Runtime& runtime, const OrtSessionOptions* session_options) {
  const std::unique_ptr<OrtKeyValuePairs, decltype(runtime->ReleaseKeyValuePairs)> entries(
      runtime.get<OrtKeyValuePairs*>(runtime->GetSessionOptionsConfigEntries, session_options),
      runtime->ReleaseKeyValuePairs);
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  size_t count = 0;
  runtime->GetKeyValuePairs(entries.get(), &keys, &values, &count);

  // The runtime stores a provider's options among the session's, under this prefix.
  const std::string prefix = fmt::format("ep.{}.", to_lower(provider_name));
  Options options;
  std::string_view device = "cpu";
  std::string_view precision;
  for (size_t index = 0; index < count; ++index) {
    std::string_view key = keys[index];
    // An entry cannot be removed from SessionOptions, so an empty value stands for the default.
    if (!key.starts_with(prefix) || *values[index] == '\0') continue;
    key.remove_prefix(prefix.size());
    if (key == "device") {
      device = values[index];
    } else if (key == "precision") {
      precision = values[index];
    } else {
      set_option(options, key, values[index]);
    }
  }
  if (device != "cpu") {
    options.gpu = engine::parse_gpu_request(device, precision);
  } else if (!precision.empty() && precision != "fp32") {
    throw Error(
        fmt::format("{}'s option 'precision' is '{}', but on the processor it has only fp32",
                    provider_name, precision));
  }
  return options;
}

const PrivateApi& private_api() {
  static constexpr PrivateApi api = {add_sink, remove_sink};
  return api;
}

}  // namespace layerprof::ort_plugin
