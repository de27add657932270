// Owned references and errors. A function that returns null or false has set a
// Python exception.

#ifndef QGEMM_PYTHON_OBJECT_H
#define QGEMM_PYTHON_OBJECT_H

#include <Python.h>

#include <memory>
#include <span>
#include <string>

namespace qgemm::python {

struct Release {
  void operator()(PyObject *object) const { Py_DECREF(object); }
};

/// An owned reference.
using Object = std::unique_ptr<PyObject, Release>;

inline Object share(PyObject *object) { return Object(Py_NewRef(object)); }

/// `qgemm.Error`, set when the module is loaded.
inline PyObject *errorType = nullptr;

/// A diagnostic may quote part of a multi-byte character.
inline PyObject *makeString(const std::string &text) {
  return PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace");
}

inline std::nullptr_t raise(const std::string &message) {
  if (Object text{makeString(message)})
    PyErr_SetObject(errorType, text.get());
  return nullptr;
}

inline bool fail(const std::string &message) {
  raise(message);
  return false;
}

template <typename... Arguments>
Object invoke(const Object &callable, Arguments *...arguments) {
  return Object(
      PyObject_CallFunctionObjArgs(callable.get(), arguments..., nullptr));
}

/// A tuple of `convert(item)` for each item, where `convert` returns a new
/// reference.
template <typename Range, typename Convert>
Object makeTuple(const Range &items, Convert convert) {
  Object tuple(PyTuple_New(std::ssize(items)));
  Py_ssize_t index = 0;
  for (const auto &item : items) {
    PyObject *value = tuple ? convert(item) : nullptr;
    if (!value)
      return nullptr;
    PyTuple_SetItem(tuple.get(), index++, value);
  }
  return tuple;
}

/// For a function that takes its arguments as an array.
inline PyMethodDef defineFastCall(const char *name,
                                  PyObject *(*function)(PyObject *,
                                                        PyObject *const *,
                                                        Py_ssize_t)) {
  return {name,
          reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function)),
          METH_FASTCALL};
}

/// Hands a C++ object to Python, in a capsule with the name `T::kName`.
template <typename T>
PyObject *wrap(std::unique_ptr<T> value) {
  PyObject *capsule = PyCapsule_New(value.get(), T::kName, [](PyObject *self) {
    delete static_cast<T *>(PyCapsule_GetPointer(self, T::kName));
  });
  if (capsule)
    static_cast<void>(value.release()); // NOLINT(bugprone-unused-return-value)
  return capsule;
}

template <typename T>
T *unwrap(PyObject *capsule) {
  return static_cast<T *>(PyCapsule_GetPointer(capsule, T::kName));
}

} // namespace qgemm::python

#endif // QGEMM_PYTHON_OBJECT_H
