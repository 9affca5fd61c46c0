// The replacement for torch.nn.Module._call_impl while we profile. Hooks would not do: they turn
// off PyTorch's fused paths, and break compiled graphs.
//
// It is not a Python function, so it costs a tenth as much, adds nothing to tracebacks and
// warnings, and gives torch.compile no frame to trace. Looked up on the class, it is the original.
#include <fmt/format.h>

#include <thread>
#include <vector>

#include "collect/torch/extension/python.h"
#include "collect/torch/layer_clock.h"
#include "collect/torch/manifest.h"

namespace layerprof::collect::python {
namespace {

struct Range {
  Reference enter;
  Reference exit;
};

struct State {
  Reference original;
  Reference numbers;         // A dictionary from the id() of a module to its number.
  Reference on_outermost;    // Gives the number of a module that is called from outside any other.
  Reference set_eval_frame;  // Keeps torch.compile from tracing that callback.
  Reference make_range;      // Kineto's, or None.
  Reference method_type;
  Reference no_exception;                           // The arguments of `__exit__`.
  std::vector<std::unique_ptr<Range>> idle_ranges;  // By module.

  LayerClock clock;
  int64_t calls = 0;
  int64_t alarm = INT64_MAX;  // After this many calls, on_outermost gets known modules too.
  std::thread::id home = std::this_thread::get_id();
  int64_t calls_from_other_threads = 0;
};

struct Interceptor {
  PyObject head;
  State* state;
};

State& state_of(PyObject* self) { return *reinterpret_cast<Interceptor*>(self)->state; }

// A thread may still be inside a call of an earlier interceptor, which does not count for this one.
struct Position {
  const State* state = nullptr;
  LayerClock::Thread thread;
};
thread_local Position position;

// Making a range costs as much as using it, so each is kept for the module's next call.
std::unique_ptr<Range> open_range(State& state, int32_t module) {
  if (state.make_range.get() == Py_None) return nullptr;
  if (std::ssize(state.idle_ranges) <= module) state.idle_ranges.resize(module + 1);
  std::unique_ptr<Range> range = std::move(state.idle_ranges[module]);
  if (range == nullptr) {
    const Reference name =
        own(PyUnicode_FromString(fmt::format("{}{}", module_range, module).c_str()));
    const Reference made = call(state.make_range.get(), name.get());
    range = std::make_unique<Range>(Range{own(PyObject_GetAttrString(made.get(), "__enter__")),
                                          own(PyObject_GetAttrString(made.get(), "__exit__"))});
  }
  call(range->enter.get());
  return range;
}

// If the wrapped call raised an error, the caller must see that one.
void close_range(State& state, int32_t module, std::unique_ptr<Range> range) {
  const PendingError pending;
  Py_XDECREF(PyObject_CallObject(range->exit.get(), state.no_exception.get()));
  state.idle_ranges[module] = std::move(range);
}

// Nothing here has a destructor while the callable runs: a daemon thread may be unwound from inside
// it, without Python's lock.
PyObject* timed_call(State& state, LayerClock::Place place, PyObject* callable, PyObject* arguments,
                     PyObject* keywords) {
  Range* const range = open_range(state, place.module).release();
  Position& here = position;
  const Position before = here;
  if (here.state != &state) {
    here = {&state};
    if (std::this_thread::get_id() != state.home) ++state.calls_from_other_threads;
  }
  ++state.calls;
  const LayerClock::Place outer = state.clock.enter(here.thread, place, measure::steady_now());
  PyObject* const result = PyObject_Call(callable, arguments, keywords);
  state.clock.leave(here.thread, outer, measure::steady_now());
  if (before.state != &state) here = before;
  if (range != nullptr) close_range(state, place.module, std::unique_ptr<Range>(range));
  return result;
}

Reference ask_about_outermost(State& state, PyObject* module) {
  const Reference tracer = call(state.set_eval_frame.get(), Py_None);
  Reference answer(PyObject_CallFunctionObjArgs(state.on_outermost.get(), module, nullptr));
  const PendingError pending;
  Py_XDECREF(PyObject_CallFunctionObjArgs(state.set_eval_frame.get(), tracer.get(), nullptr));
  return own(answer.release());
}

// An unknown module inside a known one is part of that one's own work.
int32_t number_of(State& state, PyObject* module) {
  const Reference key = own(PyLong_FromVoidPtr(module));
  PyObject* const known = PyDict_GetItem(state.numbers.get(), key.get());
  if (position.state != &state && (known == nullptr || state.calls >= state.alarm ||
                                   std::this_thread::get_id() != state.home)) {
    return static_cast<int32_t>(to_integer(ask_about_outermost(state, module).get()));
  }
  return known == nullptr ? LayerClock::nowhere : static_cast<int32_t>(to_integer(known));
}

PyObject* call_module(PyObject* self, PyObject* arguments, PyObject* keywords) {
  return guarded([&] {
    State& state = state_of(self);
    PyObject* const module = PyTuple_GetItem(arguments, 0);
    if (module == nullptr) throw Raised();
    const int32_t number = number_of(state, module);
    PyObject* const original = state.original.get();
    return own(number < 0 ? PyObject_Call(original, arguments, keywords)
                          : timed_call(state, {number}, original, arguments, keywords));
  });
}

// run(number, is_backward, function, *arguments, **keywords)
PyObject* run(PyObject* self, PyObject* arguments, PyObject* keywords) {
  return guarded([&] {
    constexpr Py_ssize_t own_count = 3;
    PyObject* const function = PyTuple_GetItem(arguments, own_count - 1);
    if (function == nullptr) throw Raised();
    const LayerClock::Place place{static_cast<int32_t>(to_integer(PyTuple_GetItem(arguments, 0))),
                                  PyTuple_GetItem(arguments, 1) == Py_True};
    if (place.module < 0) throw std::out_of_range("a module's number cannot be negative");
    Reference rest = own(PyTuple_GetSlice(arguments, own_count, PyTuple_Size(arguments)));
    PyObject* const passed = rest.release();
    PyObject* const result = timed_call(state_of(self), place, function, passed, keywords);
    Py_DECREF(passed);
    return own(result);
  });
}

// Returns the number of the module that had the thread's time, or -1 if it is inside none.
PyObject* switch_to(PyObject* self, PyObject* number) {
  return guarded([&] {
    State& state = state_of(self);
    const auto module = static_cast<int32_t>(to_integer(number));
    if (position.state != &state || module < 0) return own(PyLong_FromLong(LayerClock::nowhere));
    return own(
        PyLong_FromLong(state.clock.switch_to(position.thread, module, measure::steady_now())));
  });
}

PyObject* take(PyObject* self, PyObject*) {
  return guarded([&] {
    Reference list = own(PyList_New(0));
    for (const ModuleTimes& times : state_of(self).clock.take()) {
      const Reference row = own(Py_BuildValue("Ldd", static_cast<long long>(times.calls),
                                              times.forward_ns, times.backward_ns));
      if (PyList_Append(list.get(), row.get()) < 0) throw Raised();
    }
    return list;
  });
}

PyObject* use_ranges(PyObject* self, PyObject* make_range) {
  state_of(self).make_range = share(make_range);
  return share(Py_None).release();
}

PyObject* set_alarm(PyObject* self, PyObject* calls) {
  return guarded([&] {
    state_of(self).alarm = to_integer(calls);
    return share(Py_None);
  });
}

PyObject* count_calls(PyObject* self, PyObject*) {
  const State& state = state_of(self);
  return Py_BuildValue("LL", static_cast<long long>(state.calls),
                       static_cast<long long>(state.calls_from_other_threads));
}

PyObject* bind(PyObject* self, PyObject* instance, PyObject*) {
  return guarded([&] {
    const State& state = state_of(self);
    if (instance == nullptr || instance == Py_None) return share(state.original.get());
    return call(state.method_type.get(), self, instance);
  });
}

// Compiled code checks the original's `__code__` before each run.
PyObject* get_attribute(PyObject* self, PyObject* name) {
  PyObject* const found = PyObject_GenericGetAttr(self, name);
  if (found != nullptr || PyErr_ExceptionMatches(PyExc_AttributeError) == 0) return found;
  PyErr_Clear();
  return PyObject_GetAttr(state_of(self).original.get(), name);
}

PyObject* create(PyTypeObject* type, PyObject* arguments, PyObject*) {
  return guarded([&] {
    PyObject* original = nullptr;
    PyObject* numbers = nullptr;
    PyObject* on_outermost = nullptr;
    PyObject* set_eval_frame = nullptr;
    if (PyArg_ParseTuple(arguments, "OO!OO", &original, &PyDict_Type, &numbers, &on_outermost,
                         &set_eval_frame) == 0) {
      throw Raised();
    }
    const Reference types = own(PyImport_ImportModule("types"));
    auto state = std::make_unique<State>(
        State{.original = share(original),
              .numbers = share(numbers),
              .on_outermost = share(on_outermost),
              .set_eval_frame = share(set_eval_frame),
              .make_range = share(Py_None),
              .method_type = own(PyObject_GetAttrString(types.get(), "MethodType")),
              .no_exception = own(PyTuple_Pack(3, Py_None, Py_None, Py_None))});
    Reference self = own(PyType_GenericAlloc(type, 0));
    reinterpret_cast<Interceptor*>(self.get())->state = state.release();
    return self;
  });
}

// The callback is a method of our owner, which makes a cycle that the garbage collector must see.
int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  const State* const state = reinterpret_cast<Interceptor*>(self)->state;
  if (state != nullptr) Py_VISIT(state->on_outermost.get());
  return 0;
}

void destroy(PyObject* self) {
  PyTypeObject* const type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  delete reinterpret_cast<Interceptor*>(self)->state;
  PyObject_GC_Del(self);
  Py_DECREF(reinterpret_cast<PyObject*>(type));
}

void* slot(auto* function) { return reinterpret_cast<void*>(function); }

}  // namespace

PyObject* make_interceptor_type() {
  static PyMethodDef methods[] = {
      {"run", reinterpret_cast<PyCFunction>(slot(run)), METH_VARARGS | METH_KEYWORDS, nullptr},
      {"switch_to", switch_to, METH_O, nullptr},
      {"take", take, METH_NOARGS, nullptr},
      {"use_ranges", use_ranges, METH_O, nullptr},
      {"set_alarm", set_alarm, METH_O, nullptr},
      {"count_calls", count_calls, METH_NOARGS, nullptr},
      {}};
  static PyType_Slot slots[] = {
      {Py_tp_new, slot(create)},        {Py_tp_dealloc, slot(destroy)},
      {Py_tp_traverse, slot(traverse)}, {Py_tp_call, slot(call_module)},
      {Py_tp_descr_get, slot(bind)},    {Py_tp_getattro, slot(get_attribute)},
      {Py_tp_methods, methods},         {}};
  static PyType_Spec specification = {"layer_clock.Interceptor", sizeof(Interceptor), 0,
                                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC, slots};
  return PyType_FromSpec(&specification);
}

}  // namespace layerprof::collect::python
