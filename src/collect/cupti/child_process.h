// Runs another program with our standard input and output, and forwards our signals to it.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "platform/error.h"

namespace layerprof::cupti {

// The program could not be started. `status` is as in a shell: 126, or 127 if it does not exist.
class StartError : public Error {
 public:
  StartError(const std::string& what, int exit_status) : Error(what), status(exit_status) {}
  int status;
};

// How a process ended. One of the two is 0.
struct Ending {
  int status = 0;
  int signal = 0;
};

// The process must have no other thread, and must not have called clean_up_on_interrupt(). The
// signals that are passed on stay blocked until this is destroyed.
class ChildProcess {
 public:
  // `variables` are added to the child's environment. Throws StartError.
  ChildProcess(const std::vector<std::string>& command,
               const std::map<std::string, std::string>& variables);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  pid_t id() const { return id_; }
  void send(int signal) const;

  // Forwards signals while it waits. Returns nothing if the child outlasts `timeout`.
  std::optional<Ending> wait(std::chrono::milliseconds timeout);

 private:
  [[noreturn]] void exec_in_child(const std::vector<std::string>& command,
                                  const std::map<std::string, std::string>& variables, pid_t parent,
                                  int failure_pipe) const;

  sigset_t handled_ = {};
  sigset_t former_mask_ = {};
  sighandler_t former_child_handler_ = SIG_DFL;
  pid_t id_ = 0;
  std::optional<Ending> ending_;
};

// Ends this process as the other one ended, so that whoever waits for us sees no difference.
// Raises the signal if there was one, and otherwise returns the exit status.
int end_like(const Ending& ending);

}  // namespace layerprof::cupti
