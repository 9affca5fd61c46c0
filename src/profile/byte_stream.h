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

  // The next `size` bytes, or all that are left, without consuming them.
  std::string_view peek(size_t size);

  // Appends the next `size` bytes, or all that are left, and returns how many.
  size_t read(std::string& destination, size_t size);

  // The next line without its end; nothing after the last. Valid until the next call.
  std::optional<std::string_view> read_line();

  // Why the stream ended before its time: compressed data that is cut off or damaged. Else empty.
  const std::string& damage() const;

  // How much of the file has been read, from 0 to 1, if its size is known.
  std::optional<double> progress() const;

 private:
  struct State;
  explicit ByteStream(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace layerprof::profile
