#include "engine/cpu/memory.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "engine/errors.h"
#include "engine/program.h"
#include "platform/text.h"

namespace layerprof::engine::cpu {
namespace {

constexpr int64_t huge_page_bytes = 2 << 20;

#ifdef __SANITIZE_ADDRESS__
constexpr bool maps_large_blocks = false;  // The sanitizer guards only what is on the heap.
#else
constexpr bool maps_large_blocks = true;
#endif

[[noreturn]] void fail(int64_t bytes) {
  throw OutOfMemory(fmt::format("there is no room for {} of memory; try a smaller input",
                                format_bytes(static_cast<double>(bytes))));
}

}  // namespace

Memory::Memory(int64_t bytes) : size_(bytes) {
  if (bytes == 0) return;
  if (!maps_large_blocks || bytes < huge_page_bytes / 2) {
    void* block = nullptr;
    if (posix_memalign(&block, cache_line_bytes, bytes) != 0) fail(bytes);
    block_ = {std::memset(block, 0, bytes), Release{0}};
    data_ = static_cast<std::byte*>(block);
    return;
  }
  const auto pages = static_cast<size_t>(round_up(bytes, huge_page_bytes));
  size_t room = pages + huge_page_bytes;
  void* block = mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) fail(bytes);
  block_ = {block, Release{room}};
  data_ = static_cast<std::byte*>(std::align(huge_page_bytes, pages, block, room));
  madvise(data_, pages, MADV_HUGEPAGE);  // Only a hint: it fails where they are turned off.
}

void Memory::Release::operator()(void* block) const {
  if (mapped_bytes == 0) {
    std::free(block);
  } else {
    munmap(block, mapped_bytes);
  }
}

Memory allocate_floats(int64_t count) { return Memory(count * float_bytes + buffer_slack_bytes); }

}  // namespace layerprof::engine::cpu
