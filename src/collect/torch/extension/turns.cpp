// Offers measure/interleave.h to Python: warming up, and alternating plain and profiled runs.
#include "collect/torch/extension/python.h"
#include "measure/interleave.h"
#include "measure/reference_loop.h"
#include "platform/processor.h"

namespace layerprof::collect::python {
namespace {

measure::Contender contender_of(PyObject* function) {
  return [function](measure::RunPurpose purpose) {
    PyObject* const is_measured = purpose == measure::RunPurpose::measure ? Py_True : Py_False;
    return to_integer(call(function, is_measured).get());
  };
}

template <typename Integer>
std::optional<Integer> optional_integer(PyObject* object) {
  if (object == Py_None) return std::nullopt;
  return static_cast<Integer>(to_integer(object));
}

}  // namespace

PyObject* warm_up(PyObject*, PyObject* arguments) {
  return guarded([&] {
    PyObject* function = nullptr;
    PyObject* runs = nullptr;
    if (PyArg_ParseTuple(arguments, "OO", &function, &runs) == 0) throw Raised();
    const std::optional<measure::Nanoseconds> last = measure::warm_up(
        contender_of(function), {.warmup_runs = optional_integer<int>(runs)}, measure::steady_now);
    return last ? own(PyLong_FromLongLong(*last)) : share(Py_None);
  });
}

PyObject* take_turns(PyObject*, PyObject* arguments) {
  return guarded([&] {
    PyObject* plain = nullptr;
    PyObject* profiled = nullptr;
    PyObject* run_time = nullptr;
    PyObject* warmup_runs = nullptr;
    PyObject* runs = nullptr;
    PyObject* time = nullptr;
    if (PyArg_ParseTuple(arguments, "OOOOOO", &plain, &profiled, &run_time, &warmup_runs, &runs,
                         &time) == 0) {
      throw Raised();
    }
    const measure::Contender contenders[] = {contender_of(plain), contender_of(profiled)};
    const measure::Budget budget{optional_integer<int>(warmup_runs), optional_integer<int>(runs),
                                 optional_integer<measure::Nanoseconds>(time)};
    // On one thread, since PyTorch's other threads go on spinning for a while after a run.
    const measure::ReferenceLoop reference_loop = measure::make_reference_loop(1);
    const ContentionMeter contention;
    const measure::Timings timings = measure::interleave(contenders, to_integer(run_time), budget,
                                                         measure::steady_now, reference_loop);
    const std::string stop_reason(measure::stop_reason_name(timings.stop_reason));
    const Reference speeds = own(PyList_New(0));
    for (const double gflops : timings.reference_gflops) {
      if (PyList_Append(speeds.get(), own(PyFloat_FromDouble(gflops)).get()) < 0) throw Raised();
    }
    return own(Py_BuildValue("{sssdsO}", "stop_reason", stop_reason.c_str(), "waiting_share",
                             contention.waiting_share(), "reference_gflops", speeds.get()));
  });
}

}  // namespace layerprof::collect::python
