// Keeps off the terminal the `USDT:` lines that newer versions of Kineto log as they start and
// stop.
//
// Raising Kineto's log level would hide its errors too, and redirecting descriptor 2 would catch
// other threads' output and child processes. So only std::cerr is filtered, for one thread.
#include <iostream>
#include <streambuf>
#include <string_view>

#include "collect/torch/extension/python.h"

namespace layerprof::collect::python {
namespace {

thread_local bool is_filtering = false;
thread_local bool is_in_hidden_line = false;

// Kineto writes each message in one piece, and then a newline.
class UsdtFilter final : public std::streambuf {
 public:
  std::streambuf* target = nullptr;

 private:
  std::streamsize xsputn(const char* text, std::streamsize count) override {
    const std::string_view piece(text, count);
    if (!is_filtering || !(is_in_hidden_line || piece.starts_with("USDT:"))) {
      return target->sputn(text, count);
    }
    is_in_hidden_line = !piece.ends_with('\n');
    return count;
  }

  int_type overflow(int_type character) override {
    if (character == traits_type::eof()) return traits_type::not_eof(character);
    const char text = traits_type::to_char_type(character);
    return xsputn(&text, 1) == 1 ? character : traits_type::eof();
  }

  int sync() override { return target->pubsync(); }
};

}  // namespace

PyObject* call_without_usdt_lines(PyObject*, PyObject* function) {
  // Never destroyed, since another thread may still be writing through it.
  static UsdtFilter& filter = *new UsdtFilter;
  const bool installs = std::cerr.rdbuf() != &filter && std::cerr.rdbuf() != nullptr;
  if (installs) {
    filter.target = std::cerr.rdbuf();
    std::cerr.rdbuf(&filter);
  }
  is_filtering = true;
  PyObject* const result = PyObject_CallFunctionObjArgs(function, nullptr);
  is_filtering = is_in_hidden_line = false;
  if (installs && std::cerr.rdbuf() == &filter) std::cerr.rdbuf(filter.target);
  return result;
}

}  // namespace layerprof::collect::python
