// The buffers that we lend to CUPTI.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

namespace layerprof::cupti {

// Thread-safe.
class BufferPool {
 public:
  // Room for about 4,000 launches. CUPTI keeps a buffer until all the work in it has ended, so the
  // smaller the buffer, the less a crash loses.
  static constexpr size_t buffer_bytes = 1 << 20;

  // Throws std::bad_alloc.
  uint8_t* lend();
  // Ignores a buffer that another client of CUPTI made.
  void take_back(uint8_t* buffer);

  // How many were ever lent, and how many of the first `loans` are still out.
  uint64_t loans() const;
  size_t count_out(uint64_t loans = UINT64_MAX) const;

 private:
  struct Loan {
    std::vector<uint8_t> buffer;
    uint64_t number = 0;
  };

  mutable std::mutex mutex_;
  std::vector<std::vector<uint8_t>> spare_;
  std::map<const uint8_t*, Loan> out_;
  uint64_t loans_ = 0;
};

}  // namespace layerprof::cupti
