#include "profile/byte_stream.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "platform/error.h"

namespace layerprof::profile {
namespace {

constexpr size_t block_bytes = 1 << 18;
// Deflate cannot pass 1,032 to 1, and real traces pack about 20 to 1.
constexpr int64_t most_packing_ratio = 500;
constexpr int64_t ratio_applies_from_bytes = 256 << 20;
// A line is parsed whole, which takes up to twelve times its size.
constexpr int64_t most_line_bytes_per_stored_byte = 20;
constexpr int64_t line_bytes_always_allowed = 20 << 20;
constexpr int64_t most_line_bytes = 256 << 20;

}  // namespace

struct ByteStream::State {
  std::string name;
  int descriptor = -1;
  std::optional<int64_t> file_bytes;
  int64_t raw_bytes_read = 0;

  std::string raw;  // Read from the file, and not yet passed on or unpacked.
  size_t raw_used = 0;
  bool is_gzip = false;
  bool inside_member = false;
  z_stream inflater = {};
  int64_t unpacked_bytes = 0;
  std::string damage;

  std::string ahead;  // Unpacked by peek() or read_line(), and not yet consumed.
  size_t ahead_used = 0;

  State() = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    if (is_gzip) inflateEnd(&inflater);
    if (descriptor > STDIN_FILENO) close(descriptor);
  }

  size_t read_descriptor(char* destination, size_t size) {
    size_t done = 0;
    while (descriptor >= 0 && done < size) {
      const ssize_t count = ::read(descriptor, destination + done, size - done);
      if (count == 0) break;
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) throw Error(fmt::format("cannot read {}: {}", name, std::strerror(errno)));
      done += static_cast<size_t>(count);
    }
    raw_bytes_read += static_cast<int64_t>(done);
    return done;
  }

  bool refill_raw() {
    if (raw_used < raw.size()) return true;
    raw.resize(block_bytes);
    raw.resize(read_descriptor(raw.data(), raw.size()));
    raw_used = 0;
    return !raw.empty();
  }

  void detect_gzip() {
    refill_raw();
    if (!raw.starts_with("\x1f\x8b")) return;
    if (inflateInit2(&inflater, 16 + MAX_WBITS) != Z_OK) throw std::bad_alloc();
    is_gzip = true;
  }

  size_t unpack(char* destination, size_t size) {
    inflater.next_out = reinterpret_cast<Bytef*>(destination);
    inflater.avail_out = static_cast<uInt>(size);
    while (inflater.avail_out > 0 && damage.empty()) {
      const bool has_input = refill_raw();
      if (!has_input && !inside_member) break;
      inflater.next_in = reinterpret_cast<Bytef*>(raw.data() + raw_used);
      inflater.avail_in = static_cast<uInt>(std::min(raw.size() - raw_used, block_bytes));
      const uInt offered = inflater.avail_in;
      const int status = inflate(&inflater, Z_NO_FLUSH);
      raw_used += offered - inflater.avail_in;
      inside_member = status != Z_STREAM_END;
      if (status == Z_STREAM_END) {
        inflateReset(&inflater);
      } else if (status != Z_OK) {
        damage = has_input ? "its compressed data is damaged" : "its compressed data is cut off";
      }
    }
    const size_t count = size - inflater.avail_out;
    unpacked_bytes += static_cast<int64_t>(count);
    if (unpacked_bytes > std::max(ratio_applies_from_bytes, most_packing_ratio * raw_bytes_read)) {
      throw Error(fmt::format("{} unpacks to more than {} times its size, which no profile does",
                              name, most_packing_ratio));
    }
    return count;
  }

  size_t copy(char* destination, size_t size) {
    const size_t buffered = raw.copy(destination, size, raw_used);
    raw_used += buffered;
    return buffered + read_descriptor(destination + buffered, size - buffered);
  }

  // Grows `destination` a piece at a time, so that `size` may be far more than there is.
  size_t append_to(std::string& destination, size_t size) {
    size_t done = 0;
    while (done < size) {
      const size_t piece = std::min(size - done, 16 * block_bytes);
      const size_t old_size = destination.size();
      destination.resize(old_size + piece);
      char* const place = destination.data() + old_size;
      const size_t count = is_gzip ? unpack(place, piece) : copy(place, piece);
      destination.resize(old_size + count);
      done += count;
      if (count < piece) break;
    }
    return done;
  }

  bool read_ahead(size_t size) {
    ahead.erase(0, ahead_used);
    ahead_used = 0;
    return append_to(ahead, size) > 0;
  }

  std::string_view unconsumed() const { return std::string_view(ahead).substr(ahead_used); }
};

ByteStream::ByteStream(std::unique_ptr<State> state) : state_(std::move(state)) {
  state_->detect_gzip();
}
ByteStream::ByteStream(ByteStream&&) noexcept = default;
ByteStream& ByteStream::operator=(ByteStream&&) noexcept = default;
ByteStream::~ByteStream() = default;

ByteStream ByteStream::open(const std::string& path) {
  auto state = std::make_unique<State>();
  state->name = path == "-" ? "standard input" : path;
  state->descriptor = path == "-" ? STDIN_FILENO : ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (state->descriptor < 0) {
    throw Error(fmt::format("cannot read {}: {}", path, std::strerror(errno)));
  }
  struct stat status = {};
  if (fstat(state->descriptor, &status) == 0 && S_ISREG(status.st_mode)) {
    state->file_bytes = status.st_size;
  }
  return ByteStream(std::move(state));
}

ByteStream ByteStream::from_memory(std::string name, std::string bytes) {
  auto state = std::make_unique<State>();
  state->name = std::move(name);
  state->raw_bytes_read = std::ssize(bytes);
  state->raw = std::move(bytes);
  return ByteStream(std::move(state));
}

const std::string& ByteStream::name() const { return state_->name; }

bool ByteStream::is_plain_file() const {
  return state_->file_bytes && state_->descriptor != STDIN_FILENO && !state_->is_gzip;
}

bool ByteStream::is_packed() const { return state_->is_gzip; }

int64_t ByteStream::stored_bytes() const {
  return std::max(state_->file_bytes.value_or(0), state_->raw_bytes_read);
}

const std::string& ByteStream::damage() const { return state_->damage; }

std::string_view ByteStream::peek(size_t size) {
  const size_t buffered = state_->unconsumed().size();
  if (buffered < size) state_->read_ahead(size - buffered);
  return state_->unconsumed().substr(0, size);
}

size_t ByteStream::read(std::string& destination, size_t size) {
  const std::string_view buffered = state_->unconsumed().substr(0, size);
  destination += buffered;
  state_->ahead_used += buffered.size();
  return buffered.size() + state_->append_to(destination, size - buffered.size());
}

std::optional<std::string_view> ByteStream::read_line() {
  for (size_t searched = 0;;) {
    const size_t end = state_->unconsumed().find('\n', searched);
    searched = state_->unconsumed().size();
    const auto longest_line_bytes =
        static_cast<size_t>(std::clamp(most_line_bytes_per_stored_byte * stored_bytes(),
                                       line_bytes_always_allowed, most_line_bytes));
    if (end == std::string_view::npos && searched > longest_line_bytes) {
      throw Error(fmt::format("{} has a line of over {} MiB, the limit for a file of its size",
                              name(), longest_line_bytes >> 20));
    }
    if (end == std::string_view::npos && state_->read_ahead(block_bytes)) continue;
    if (searched == 0) return std::nullopt;
    const std::string_view line = state_->unconsumed().substr(0, end);
    state_->ahead_used += std::min(line.size() + 1, searched);
    return line;
  }
}

std::optional<double> ByteStream::progress() const {
  if (state_->file_bytes.value_or(0) == 0) return std::nullopt;
  return static_cast<double>(state_->raw_bytes_read) / static_cast<double>(*state_->file_bytes);
}

}  // namespace layerprof::profile
