#include "platform/cleanup.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <random>
#include <set>
#include <thread>

#include "platform/error.h"

namespace layerprof {
namespace {

namespace fs = std::filesystem;

struct LivePaths {
  std::mutex mutex;
  std::set<fs::path> paths;
};

// Never destroyed, since a signal may arrive while the process exits.
LivePaths& live_paths() {
  static auto* const live = new LivePaths;
  return *live;
}

void remove_quietly(const fs::path& path) {
  // Another thread may create a file in a folder while it is being emptied.
  constexpr int attempts = 10;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    std::error_code error;
    fs::remove_all(path, error);
    if (!error) return;
  }
}

[[noreturn]] void clean_up_and_die(int signal_number) {
  live_paths().mutex.lock();  // Kept to the end, so that nothing new is made.
  for (const fs::path& path : live_paths().paths) remove_quietly(path);

  // Dying of the signal itself, not by exit(), is what stops a shell loop around us.
  sigset_t this_signal;
  sigemptyset(&this_signal);
  sigaddset(&this_signal, signal_number);
  pthread_sigmask(SIG_UNBLOCK, &this_signal, nullptr);
  raise(signal_number);
  _exit(128 + signal_number);
}

bool create_file(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  return descriptor >= 0 && close(descriptor) == 0;
}

}  // namespace

void clean_up_on_interrupt() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal_number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction inherited = {};
    sigaction(signal_number, nullptr, &inherited);
    if (inherited.sa_handler != SIG_IGN) sigaddset(&signals, signal_number);  // Respect nohup.
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread([signals] {
    int signal_number = 0;
    if (sigwait(&signals, &signal_number) == 0) clean_up_and_die(signal_number);
  }).detach();
}

TemporaryPath TemporaryPath::folder() {
  const char* const chosen = std::getenv("TMPDIR");
  const fs::path parent = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
  return {Kind::folder, parent,
          fmt::format("cannot make a temporary folder in {} (TMPDIR chooses the place)",
                      parent.string())};
}

TemporaryPath TemporaryPath::file_beside(const fs::path& target) {
  return {Kind::file, target.parent_path(), fmt::format("cannot write {}", target.string())};
}

TemporaryPath::TemporaryPath(Kind kind, const fs::path& parent, const std::string& if_it_fails) {
  const std::scoped_lock lock(live_paths().mutex);
  std::random_device entropy;
  for (;;) {
    const std::string name = fmt::format("layerprof-{:08x}", entropy());
    path_ = fs::absolute(parent / (kind == Kind::file ? "." + name + ".tmp" : name));
    if (kind == Kind::file ? create_file(path_) : mkdir(path_.c_str(), 0700) == 0) break;
    if (errno != EEXIST) throw Error(fmt::format("{}: {}", if_it_fails, std::strerror(errno)));
  }
  live_paths().paths.insert(path_);
}

TemporaryPath::~TemporaryPath() {
  const std::scoped_lock lock(live_paths().mutex);
  remove_quietly(path_);
  live_paths().paths.erase(path_);
}

}  // namespace layerprof
