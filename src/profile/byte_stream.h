// Reads a file, standard input or a buffer from start to end, and unpacks it if it is gzipped.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace layerprof::profile {

class ByteStream {
 public:
  // "-" is standard input. Throws Error if the file cannot be opened.
  static ByteStream open(const std::string& path);
  static ByteStream from_memory(std::string name, std::string bytes);

  ByteStream(ByteStream&&) noexcept;
  ByteStream& operator=(ByteStream&&) noexcept;
  ~ByteStream();

  // For messages.
  const std::string& name() const;

  // Whether name() is the path of a file that holds just these bytes.
  bool is_plain_file() const;

  bool is_packed() const;
  // The size of the file, packed if it is. For a pipe, what has come through it so far.
  int64_t stored_bytes() const;

  // The next `size` bytes, or all that are left, without consuming them.
  std::string_view peek(size_t size);

  // Appends the next `size` bytes, or all that are left, and returns how many.
  size_t read(std::string& destination, size_t size);

  // The next line without its end, or nothing after the last. It is valid until the next call.
  // Throws an Error if it is longer than any that a file of this size could need.
  std::optional<std::string_view> read_line();

  // Empty, unless the stream ended early because its compressed data is cut off or damaged.
  const std::string& damage() const;

  // How much of the file has been read, from 0 to 1, if its size is known.
  std::optional<double> progress() const;

 private:
  struct State;
  explicit ByteStream(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace layerprof::profile
