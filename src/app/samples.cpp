#include "app/samples.h"

#include <fmt/format.h>

#include <algorithm>

#include "collect/onnx/inputs/input_shapes.h"
#include "collect/onnx/inputs/input_values.h"
#include "platform/error.h"
#include "platform/text.h"

namespace layerprof::app {
namespace {

namespace fs = std::filesystem;

constexpr size_t fewest_samples = 4;
// Each mix that is tried runs on all of them.
constexpr size_t most_samples = 32;
constexpr size_t kept_one_in = 4;

size_t bytes_of(const Sample& sample) {
  size_t bytes = 0;
  for (const auto& [name, tensor] : sample.inputs) bytes += tensor.bytes.size();
  return bytes;
}

}  // namespace

std::vector<fs::path> list_sample_files(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string ending = to_lower(entry.path().extension().string());
    const bool is_hidden = entry.path().filename().string().starts_with('.');
    if ((ending == ".npz" || ending == ".npy") && !is_hidden) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

Sample read_sample(const graph::Graph& graph, const fs::path& path) {
  const auto refuse = [&](const std::string& reason) {
    return Error(fmt::format("the sample {} does not fit the model: {}", path.string(), reason));
  };
  Sample sample{path};
  try {
    sample.inputs = collect::read_inputs(graph, {{.path = path}});
  } catch (const UsageError& error) {
    throw refuse(error.what());
  }
  for (const graph::TensorId id : graph.inputs) {
    const graph::Tensor& input = graph.tensors[id];
    const auto given = sample.inputs.find(input.name);
    if (given == sample.inputs.end()) {
      throw refuse(fmt::format(
          "it has no array '{}'; save each input under its name, with numpy.savez", input.name));
    }
    if (collect::fits(input, given->second.shape)) continue;
    throw refuse(fmt::format("its '{}' is {}, and the model takes {}", input.name,
                             graph::format_shape(given->second.shape),
                             graph::format_shape(*input.shape)));
  }
  return sample;
}

Samples read_samples(const graph::Graph& graph, const fs::path& folder) {
  std::error_code ignored;
  if (!fs::is_directory(folder, ignored)) {
    throw Error(fmt::format(
        "--input {} is not a folder; --max-error needs a folder of samples, an .npz each",
        folder.string()));
  }
  const std::vector<fs::path> files = list_sample_files(folder);
  if (files.size() < fewest_samples) {
    throw Error(fmt::format(
        "{} has {}, and --max-error needs at least {}, since some are kept out of the search; save "
        "each as an .npz",
        folder.string(), counted(std::ssize(files), "sample"), fewest_samples));
  }
  Samples samples;
  const size_t count = std::min(files.size(), most_samples);
  for (size_t index = 0; index < count; ++index) {
    const bool is_kept = index % kept_one_in == kept_one_in - 1;
    (is_kept ? samples.kept : samples.searched)
        .push_back(read_sample(graph, files[index * files.size() / count]));
  }
  std::vector<Sample>& searched = samples.searched;
  std::ranges::stable_sort(searched, {}, bytes_of);
  std::swap(searched.front(), searched[searched.size() / 2]);
  return samples;
}

}  // namespace layerprof::app
