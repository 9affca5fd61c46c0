#include "platform/cleanup.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <mutex>
#include <random>
#include <set>
#include <thread>

#include "platform/environment.h"
#include "platform/error.h"

namespace layerprof {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view name_prefix = "layerprof-";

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
  live_paths().mutex.lock();  // Never unlocked, so that no new path is made.
  for (const fs::path& path : live_paths().paths) remove_quietly(path);

  // A shell stops its loop only if we die of the signal itself, and not if we call exit().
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

// The process that owns a folder keeps this file locked, and the kernel unlocks it however that
// process ends. Its name includes the host, since other hosts that share the folder may not see the
// lock. The Python package's folders have it too.
fs::path mark_of(const fs::path& folder) { return folder / (".layerprof-owner@" + host_name()); }

// Returns the mark's descriptor. The mark gets its name only once it is locked. If that fails, the
// folder still works, but no later run will remove it.
int mark_as_owned(const fs::path& folder) {
  const fs::path draft = folder / ".mark";
  const int mark = open(draft.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (mark >= 0 && flock(mark, LOCK_EX | LOCK_NB) == 0) {
    rename(draft.c_str(), mark_of(folder).c_str());
  }
  return mark;
}

void remove_if_abandoned(const fs::path& folder) {
  struct stat status = {};
  if (lstat(folder.c_str(), &status) != 0) return;
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid()) return;
  const int mark = open(mark_of(folder).c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC);
  if (mark < 0) return;
  if (flock(mark, LOCK_EX | LOCK_NB) == 0) remove_quietly(folder);
  close(mark);
}

void remove_abandoned_folders(const fs::path& parent) {
  std::error_code error;
  for (fs::directory_iterator entry(parent, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (entry->path().filename().string().starts_with(name_prefix)) remove_if_abandoned(*entry);
  }
}

// Returns its descriptor, or -1 with the reason in errno: EEXIST if another process has it. On a
// file system that has no locks, everyone gets it.
int take_lock(const fs::path& path) {
  const int lock = open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
  if (lock < 0) return -1;
  const bool is_taken = flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  // Its last holder may have removed it since we opened it.
  struct stat held = {};
  struct stat named = {};
  if (!is_taken && fstat(lock, &held) == 0 && stat(path.c_str(), &named) == 0 &&
      held.st_ino == named.st_ino) {
    return lock;
  }
  close(lock);
  errno = EEXIST;
  return -1;
}

}  // namespace

void clean_up_on_interrupt() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal_number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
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

void end_with_parent(int parent) {
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (getppid() != parent) kill(getpid(), SIGTERM);
}

TemporaryPath TemporaryPath::folder() {
  const fs::path parent = environment_variable("TMPDIR").value_or("/tmp");
  static std::once_flag is_tidied;
  std::call_once(is_tidied, remove_abandoned_folders, parent);
  return {Kind::folder, parent,
          fmt::format("cannot make a temporary folder in {} (TMPDIR chooses the place)",
                      parent.string())};
}

TemporaryPath TemporaryPath::file_beside(const fs::path& target) {
  return {Kind::file, target, fmt::format("cannot write {}", target.string())};
}

TemporaryPath TemporaryPath::lock_beside(const fs::path& target) {
  return {Kind::lock, target, fmt::format("cannot write {}", target.string())};
}

TemporaryPath::TemporaryPath(Kind kind, const fs::path& place, const std::string& if_it_fails) {
  // This polls, since blocking in the kernel with the mutex held would delay an interrupt.
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(2))) {
    const std::scoped_lock lock(live_paths().mutex);
    if (try_to_make(kind, place)) {
      live_paths().paths.insert(path_);
      return;
    }
    if (errno != EEXIST) throw Error(fmt::format("{}: {}", if_it_fails, std::strerror(errno)));
  }
}

bool TemporaryPath::try_to_make(Kind kind, const fs::path& place) {
  if (kind == Kind::lock) {
    path_ = fs::absolute(place.parent_path() / ("." + place.filename().string() + ".lock"));
    lock_ = take_lock(path_);
    return lock_ >= 0;
  }
  const std::string name = fmt::format("{}{:08x}", name_prefix, std::random_device()());
  if (kind == Kind::file) {
    path_ = fs::absolute(place.parent_path() / ("." + name + ".tmp"));
    return create_file(path_);
  }
  path_ = fs::absolute(place / name);
  if (mkdir(path_.c_str(), 0700) != 0) return false;
  lock_ = mark_as_owned(path_);
  return true;
}

TemporaryPath::~TemporaryPath() {
  const std::scoped_lock lock(live_paths().mutex);
  remove_quietly(path_);
  if (lock_ >= 0) {
    close(lock_);
    // NFS keeps a folder for as long as a file that was in it is open.
    std::error_code ignored;
    if (fs::is_directory(path_, ignored)) remove_quietly(path_);
  }
  live_paths().paths.erase(path_);
}

}  // namespace layerprof
