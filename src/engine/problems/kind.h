// What a kind of problem must provide. docs/extending-engine.md has an example.
#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

namespace layerprof::engine {

namespace cpu {
template <typename Kind>
struct Algorithm;  // cpu/kernel.h
class Sample;      // cpu/sample.h
}  // namespace cpu

// A problem is plain data, because it is passed from the plugin to the program as it is.
template <typename Kind>
concept ProblemKind = std::is_trivially_copyable_v<Kind> && std::totally_ordered<Kind> &&
                      requires(const Kind problem, std::string_view key) {
                        // The first field of its lines in a plan, and the first version of the
                        // format to have them.
                        { Kind::plan_tag } -> std::same_as<const std::string_view&>;
                        { Kind::plan_version } -> std::same_as<const int&>;
                        // The second field. `from_key` refuses sizes that make no sense. It need
                        // not check the text between the numbers, since its result is kept only if
                        // that gives the same key.
                        { problem.key() } -> std::same_as<std::string>;
                        { Kind::from_key(key) } -> std::same_as<std::optional<Kind>>;
                        // The ways to compute it on the processor. At least one must apply to any
                        // problem.
                        {
                          Kind::algorithms()
                        } -> std::same_as<std::span<const cpu::Algorithm<Kind>>>;
                        // Made-up operands and the right answer, for the tuner to time and check
                        // kernels.
                        { problem.make_sample() } -> std::same_as<std::unique_ptr<cpu::Sample>>;
                      };

}  // namespace layerprof::engine
