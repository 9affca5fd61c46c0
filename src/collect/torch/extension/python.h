// The little that we need to use Python's C API safely from C++.
#pragma once

#include <Python.h>

#include <exception>
#include <memory>

namespace layerprof::collect::python {

// Python's error indicator is set, and says what went wrong.
struct Raised {};

struct Release {
  void operator()(PyObject* object) const { Py_DECREF(object); }
};
using Reference = std::unique_ptr<PyObject, Release>;

// Takes over a new reference, or throws Raised for the null of a failed call.
inline Reference own(PyObject* object) {
  if (object == nullptr) throw Raised();
  return Reference(object);
}

inline Reference share(PyObject* object) {
  Py_INCREF(object);
  return Reference(object);
}

inline Reference call(PyObject* callable, auto... arguments) {
  return own(PyObject_CallFunctionObjArgs(callable, arguments..., nullptr));
}

inline int64_t to_integer(PyObject* object) {
  const int64_t value = PyLong_AsLongLong(object);
  if (value == -1 && PyErr_Occurred() != nullptr) throw Raised();
  return value;
}

// Sets Python's error aside while it lives, so that other calls can be made. Theirs are dropped.
class PendingError {
 public:
  PendingError() { PyErr_Fetch(&type_, &value_, &traceback_); }
  PendingError(const PendingError&) = delete;
  PendingError& operator=(const PendingError&) = delete;
  ~PendingError() { PyErr_Restore(type_, value_, traceback_); }

 private:
  PyObject* type_ = nullptr;
  PyObject* value_ = nullptr;
  PyObject* traceback_ = nullptr;
};

// Runs the body of a function that Python calls. Python ends a daemon thread by unwinding it, so
// this must not catch everything.
PyObject* guarded(const auto& body) {
  try {
    return body().release();
  } catch (const Raised&) {
    return nullptr;
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
    return nullptr;
  }
}

// Defined in interceptor.cpp, turns.cpp and usdt_filter.cpp.
PyObject* make_interceptor_type();
PyObject* warm_up(PyObject* module, PyObject* arguments);
PyObject* call_without_usdt_lines(PyObject* module, PyObject* function);
PyObject* take_turns(PyObject* module, PyObject* arguments);

}  // namespace layerprof::collect::python
