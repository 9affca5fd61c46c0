// The two kinds of failure that a user is told about. A message gives the cause and what to try.
#pragma once

#include <stdexcept>

namespace layerprof {

// Bad input or a failed run: exit status 1.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The command itself is wrong: exit status 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

}  // namespace layerprof
