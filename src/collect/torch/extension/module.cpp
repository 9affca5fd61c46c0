// The extension module: python/layerprof/_torch/native.py describes what it offers.
#include "collect/torch/extension/python.h"

// NOLINTNEXTLINE(readability-identifier-naming): Python looks for this name.
PyMODINIT_FUNC PyInit_layer_clock() {
  namespace python = layerprof::collect::python;
  static PyMethodDef functions[] = {
      {"warm_up", python::warm_up, METH_VARARGS, nullptr},
      {"take_turns", python::take_turns, METH_VARARGS, nullptr},
      {"call_without_usdt_lines", python::call_without_usdt_lines, METH_O, nullptr},
      {}};
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "layer_clock", nullptr, -1, functions};
  return python::guarded([] {
    python::Reference module = python::own(PyModule_Create(&definition));
    const python::Reference type = python::own(python::make_interceptor_type());
    if (PyObject_SetAttrString(module.get(), "Interceptor", type.get()) < 0) throw python::Raised();
    return module;
  });
}
