#include "app/cuda_log.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "platform/error.h"
#include "platform/files.h"

namespace layerprof::app {
namespace {

// A reader that has gone away is no error.
bool write_to(std::FILE* stream, std::string_view text) {
  const bool is_written =
      std::fwrite(text.data(), 1, text.size(), stream) == text.size() && std::fflush(stream) == 0;
  return is_written || errno == EPIPE;
}

}  // namespace

CudaLog::CudaLog(LogTarget target) : target_(std::move(target)) {
  if (target_.file) check_writable(target_.file->for_process(getpid()));
}

void CudaLog::add(int64_t process, std::string_view text) {
  texts_[target_.file ? target_.file->for_process(process) : ""] += text;
}

std::vector<std::string> CudaLog::finish(std::span<const NamedFile> inputs) && {
  std::vector<std::string> failures;
  for (const auto& [path, text] : texts_) {
    try {
      if (target_.file) {
        refuse_overwrites(inputs, std::array{NamedFile{"--log-file", path}});
        write_file(path, text);
      } else if (!write_to(target_.is_standard_output ? stdout : stderr, text)) {
        throw Error(fmt::format("cannot write the report: {}", std::strerror(errno)));
      }
    } catch (const Error& error) {
      failures.emplace_back(error.what());
      write_to(stderr, text);
    }
  }
  return failures;
}

}  // namespace layerprof::app
