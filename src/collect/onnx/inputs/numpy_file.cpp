#include "collect/onnx/inputs/numpy_file.h"

#include <fmt/format.h>

#define MINIZ_NO_ZLIB_COMPATIBLE_NAMES
#include <miniz/miniz.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "platform/error.h"
#include "platform/files.h"
#include "platform/text.h"
#include "platform/unicode.h"

namespace layerprof::collect {
namespace {

constexpr std::string_view npy_signature = "\x93NUMPY";

[[noreturn]] void refuse_damaged(const std::string& name) {
  throw Error(fmt::format("{} is cut off or damaged; save it again with numpy.save", name));
}

// The header is a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (1, 3), }
std::string_view header_value(std::string_view header, std::string_view key, char open,
                              char close) {
  const size_t place = header.find(key);
  if (place == std::string_view::npos) return {};
  const size_t start = header.find(open, place + key.size());
  if (start == std::string_view::npos) return {};
  return header.substr(start + 1, header.find(close, start + 1) - start - 1);
}

// "<f4": byte order, kind, and bytes in an element.
graph::ElementType element_type(std::string_view description) {
  static const std::map<char, std::string_view> kinds = {
      {'f', "float"}, {'i', "int"}, {'u', "uint"}};
  if (description == "|b1") return graph::ElementType::boolean;
  if (description.size() > 2 && (description[1] == 'U' || description[1] == 'S')) {
    return graph::ElementType::string;
  }
  if (description.size() != 3 || !kinds.contains(description[1])) return {};
  return graph::type_from_name(
      fmt::format("{}{}", kinds.at(description[1]), 8 * (description[2] - '0')));
}

// The first axis varies fastest in `column_major`.
std::string to_row_major(std::string_view column_major, const graph::Shape& shape, size_t width) {
  std::string rows(column_major.size(), '\0');
  for (size_t source = 0; source * width < rows.size(); ++source) {
    size_t target = 0;
    size_t rest = source;
    for (const int64_t size : shape) {
      target = target * static_cast<size_t>(size) + rest % static_cast<size_t>(size);
      rest /= static_cast<size_t>(size);
    }
    column_major.copy(&rows[target * width], width, source * width);
  }
  return rows;
}

// Each text fills `width` bytes, with zeros after its end. Its characters are bytes, or UTF-32.
std::vector<std::string> to_texts(std::string_view bytes, size_t width, bool is_utf32,
                                  const std::string& name) {
  std::vector<std::string> texts;
  std::vector<uint32_t> characters(width / sizeof(uint32_t));
  for (; !bytes.empty(); bytes.remove_prefix(width)) {
    std::optional<std::string> text(bytes.substr(0, width));
    if (is_utf32) {
      bytes.copy(reinterpret_cast<char*>(characters.data()), width);
      text = utf32_to_utf8(characters);
    }
    if (!text) refuse_damaged(name);
    texts.push_back(text->substr(0, text->find('\0')));
  }
  return texts;
}

TensorData parse_npy(std::string_view file, const std::string& name) {
  constexpr size_t length_at = 8;
  if (!file.starts_with(npy_signature) || file.size() < length_at + 4) refuse_damaged(name);
  const size_t length_bytes = file[npy_signature.size()] == 1 ? 2 : 4;
  uint32_t header_length = 0;
  file.copy(reinterpret_cast<char*>(&header_length), length_bytes, length_at);
  file.remove_prefix(length_at + length_bytes);
  if (file.size() < header_length) refuse_damaged(name);
  const std::string_view header = file.substr(0, header_length);
  const std::string_view values = file.substr(header_length);

  const std::string_view description = header_value(header, "'descr':", '\'', '\'');
  TensorData tensor{.type = element_type(description)};
  const bool has_texts = tensor.type == graph::ElementType::string;
  if (!is_numeric(tensor.type) && !has_texts) {
    throw Error(
        fmt::format("{} holds elements of type '{}'; save plain numbers or booleans, or "
                    "texts as numpy.array(texts, dtype=str)",
                    name, description));
  }
  for (const std::string_view word : split(header_value(header, "'shape':", '(', ')'), ',')) {
    if (!trim(word).empty()) tensor.shape.push_back(parse_number<int64_t>(trim(word)).value_or(-1));
  }
  const bool is_utf32 = description[1] == 'U';
  const size_t count = parse_number<uint32_t>(description.substr(2)).value_or(0);
  const size_t word = has_texts ? (is_utf32 ? sizeof(uint32_t) : 1) : count;
  const size_t width = has_texts ? count * word : word;
  if (width == 0 || !graph::is_concrete(tensor.shape) ||
      graph::element_count(tensor.shape) * static_cast<double>(width) !=
          static_cast<double>(values.size())) {
    refuse_damaged(name);
  }
  tensor.bytes = contains(header, "'fortran_order': True")
                     ? to_row_major(values, tensor.shape, width)
                     : std::string(values);
  if (description.starts_with('>')) {
    for (size_t start = 0; start < tensor.bytes.size(); start += word) {
      std::reverse(&tensor.bytes[start], &tensor.bytes[start + word]);
    }
  }
  if (has_texts && !tensor.bytes.empty()) {
    tensor.texts = to_texts(std::exchange(tensor.bytes, {}), width, is_utf32, name);
  }
  return tensor;
}

std::vector<NamedArray> parse_npz(const std::string& file, const std::string& name) {
  mz_zip_archive archive = {};
  if (mz_zip_reader_init_mem(&archive, file.data(), file.size(), 0) == 0) refuse_damaged(name);
  const std::unique_ptr<mz_zip_archive, decltype(&mz_zip_reader_end)> closer(&archive,
                                                                             mz_zip_reader_end);
  std::vector<NamedArray> arrays;
  for (mz_uint index = 0; index < mz_zip_reader_get_num_files(&archive); ++index) {
    mz_zip_archive_file_stat entry = {};
    if (mz_zip_reader_file_stat(&archive, index, &entry) == 0) refuse_damaged(name);
    const std::filesystem::path member = entry.m_filename;
    if (member.extension() != ".npy") {
      throw Error(
          fmt::format("{} is a zip archive, but not one of NumPy arrays; save the inputs "
                      "with numpy.savez",
                      name));
    }
    size_t size = 0;
    const std::unique_ptr<void, decltype(&mz_free)> content(
        mz_zip_reader_extract_to_heap(&archive, index, &size, 0), mz_free);
    if (!content) refuse_damaged(name);
    const std::string key = std::filesystem::path(member).replace_extension();
    arrays.push_back({key, parse_npy({static_cast<const char*>(content.get()), size},
                                     fmt::format("{} in {}", key, name))});
  }
  return arrays;
}

}  // namespace

std::vector<NamedArray> read_numpy_file(const std::filesystem::path& path) {
  const std::string file = read_file(path);
  if (file.starts_with("PK")) return parse_npz(file, path.string());
  if (file.starts_with(npy_signature)) return {{"", parse_npy(file, path.string())}};
  throw Error(fmt::format("{} is neither an .npy nor an .npz file; save the input with numpy.save",
                          path.string()));
}

}  // namespace layerprof::collect
