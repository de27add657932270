#include "Tuning.h"

#include "Gil.h"
#include "Launcher.h"

#include <utility>

using namespace qgemm::python;
namespace bindings = mlir::qgemm::bindings;

PyObject *qgemm::python::recordCalls(PyObject *, PyObject *work) {
  Object calls(PyList_New(0));
  if (!calls)
    return nullptr;
  PyObject *outer = std::exchange(recordedCalls, calls.get());
  Object result(PyObject_CallNoArgs(work));
  recordedCalls = outer;
  return result ? calls.release() : nullptr;
}

static std::vector<std::vector<int64_t>> readShapes(PyObject *tuple) {
  std::vector<std::vector<int64_t>> shapes(PyTuple_Size(tuple));
  for (Py_ssize_t index = 0; std::vector<int64_t> &shape : shapes) {
    PyObject *sizes = PyTuple_GetItem(tuple, index++);
    for (Py_ssize_t axis = 0; axis < PyTuple_Size(sizes); ++axis)
      shape.push_back(PyLong_AsLongLong(PyTuple_GetItem(sizes, axis)));
  }
  return shapes;
}

PyObject *qgemm::python::tune(PyObject *, PyObject *arguments) {
  const char *source = nullptr, *entry = nullptr;
  const char *target = nullptr, *schedule = nullptr;
  Py_ssize_t length = 0;
  int device = 0;
  PyObject *tuple = nullptr, *print = nullptr;
  if (!PyArg_ParseTuple(arguments, "s#sssiO!O", &source, &length, &entry,
                        &target, &schedule, &device, &PyTuple_Type, &tuple,
                        &print))
    return nullptr;
  std::vector<std::vector<int64_t>> shapes = readShapes(tuple);
  // Running Python also raises any KeyboardInterrupt that is waiting.
  auto show = [&](const std::string &line) {
    return withGil([&] {
      return Object(PyObject_CallFunction(print, "N", makeString(line))) !=
             nullptr;
    });
  };
  std::string path;
  if (bindings::Failure failure = withoutGil([&] {
        return bindings::tune({source, static_cast<size_t>(length)}, entry,
                              target, schedule, device, shapes, show, path);
      }))
    return PyErr_Occurred() ? nullptr : raise(*failure);
  return PyUnicode_DecodeFSDefault(path.c_str());
}

PyObject *qgemm::python::replace(PyObject *, PyObject *arguments) {
  PyObject *old = nullptr, *fresh = nullptr;
  if (!PyArg_ParseTuple(arguments, "OO", &old, &fresh))
    return nullptr;
  auto *function = unwrap<CompiledFunction>(old);
  if (!function || !unwrap<CompiledFunction>(fresh))
    return nullptr;
  while (function->successor)
    function = unwrap<CompiledFunction>(function->successor.get());
  function->successor = share(fresh);
  return Py_NewRef(Py_None);
}
