#include "profile/gzip.h"

#include <zlib.h>

#include <cassert>
#include <climits>
#include <new>

namespace layerprof::profile {

std::string gzip(std::string_view bytes) {
  assert(bytes.size() < UINT_MAX / 2);
  constexpr int gzip_window_bits = 16 + MAX_WBITS;
  constexpr int level = 3;  // Within a tenth of the default's size, at four times its speed.
  z_stream stream = {};
  if (deflateInit2(&stream, level, Z_DEFLATED, gzip_window_bits, 8, Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = static_cast<uInt>(bytes.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

}  // namespace layerprof::profile
