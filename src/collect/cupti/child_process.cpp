#include "collect/cupti/child_process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

namespace layerprof::cupti {
namespace {

// The signals that people and job schedulers send. SIGTSTP and SIGWINCH reach the child anyway.
constexpr int passed_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};

// A key at the terminal signals the whole foreground group, and so does the child's own kill(0).
bool has_reached(pid_t child, const siginfo_t& signal) {
  if (signal.si_code == SI_USER) return signal.si_pid == child;
  const bool is_key = signal.si_signo == SIGINT || signal.si_signo == SIGQUIT;
  return signal.si_code == SI_KERNEL && is_key && getpgid(child) == getpgrp();
}

}  // namespace

ChildProcess::ChildProcess(const std::vector<std::string>& command,
                           const std::map<std::string, std::string>& variables) {
  const auto refuse = [&command](int reason) {
    return StartError(fmt::format("cannot run {}: {}", command.front(), std::strerror(reason)),
                      reason == ENOENT ? 127 : 126);
  };
  int failure_pipe[2] = {};
  if (pipe2(failure_pipe, O_CLOEXEC) != 0) throw refuse(errno);
  sigemptyset(&handled_);
  sigaddset(&handled_, SIGCHLD);
  for (const int signal : passed_signals) sigaddset(&handled_, signal);
  former_child_handler_ = std::signal(SIGCHLD, SIG_DFL);  // If ignored, no status would be kept.
  sigprocmask(SIG_BLOCK, &handled_, &former_mask_);

  const pid_t parent = getpid();
  id_ = fork();
  if (id_ == 0) exec_in_child(command, variables, parent, failure_pipe[1]);
  int reason = id_ < 0 ? errno : 0;
  close(failure_pipe[1]);
  // A successful exec closes the pipe with nothing in it.
  if (id_ > 0 && read(failure_pipe[0], &reason, sizeof reason) > 0) waitpid(id_, nullptr, 0);
  close(failure_pipe[0]);
  if (reason == 0) return;
  sigprocmask(SIG_SETMASK, &former_mask_, nullptr);
  throw refuse(reason);
}

ChildProcess::~ChildProcess() {
  // A signal that arrived as the child ended was meant for the child. We still have to report.
  constexpr timespec at_once = {};
  while (sigtimedwait(&handled_, nullptr, &at_once) > 0) {
  }
  sigprocmask(SIG_SETMASK, &former_mask_, nullptr);
}

void ChildProcess::exec_in_child(const std::vector<std::string>& command,
                                 const std::map<std::string, std::string>& variables, pid_t parent,
                                 int failure_pipe) const {
  // SIGKILL cannot be forwarded, so ask the kernel to kill the child when we die.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(EXIT_FAILURE);
  // We ignore these two, as does the Python that starts us. A program expects them to end it.
  std::signal(SIGPIPE, SIG_DFL);
  std::signal(SIGXFSZ, SIG_DFL);
  std::signal(SIGCHLD, former_child_handler_);
  sigprocmask(SIG_SETMASK, &former_mask_, nullptr);
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);

  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  execvp(words.front(), words.data());
  const int reason = errno;
  [[maybe_unused]] const ssize_t written = write(failure_pipe, &reason, sizeof reason);
  _exit(EXIT_FAILURE);
}

void ChildProcess::send(int signal) const {
  if (!ending_) kill(id_, signal);
}

std::optional<Ending> ChildProcess::wait(std::chrono::milliseconds timeout) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + timeout;
  while (!ending_) {
    if (int status = 0; waitpid(id_, &status, WNOHANG) == id_) {
      ending_ = WIFSIGNALED(status) ? Ending{.signal = WTERMSIG(status)}
                                    : Ending{.status = WEXITSTATUS(status)};
      break;
    }
    const int64_t left = std::chrono::nanoseconds(deadline - Clock::now()).count();
    if (left <= 0) break;
    const timespec limit = {left / 1'000'000'000, left % 1'000'000'000};
    siginfo_t signal = {};
    if (sigtimedwait(&handled_, &signal, &limit) > 0 && signal.si_signo != SIGCHLD &&
        !has_reached(id_, signal)) {
      send(signal.si_signo);
    }
  }
  return ending_;
}

int end_like(const Ending& ending) {
  if (ending.signal == 0) return ending.status;
  prctl(PR_SET_DUMPABLE, 0);  // Our core dump would replace the program's.
  std::signal(ending.signal, SIG_DFL);
  sigset_t only_this;
  sigemptyset(&only_this);
  sigaddset(&only_this, ending.signal);
  pthread_sigmask(SIG_UNBLOCK, &only_this, nullptr);
  raise(ending.signal);
  return 128 + ending.signal;
}

}  // namespace layerprof::cupti
