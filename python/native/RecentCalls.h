// The launchers of recent calls on NumPy's arrays. They are found by the
// identity of a key's items and of the arrays' dtypes, since hashing those in
// Python takes a third as long as NumPy's whole matmul of a small matrix.

#ifndef QGEMM_PYTHON_RECENTCALLS_H
#define QGEMM_PYTHON_RECENTCALLS_H

#include "Object.h"

namespace qgemm::python {

/// remember_call(key, first, out, launcher)
PyObject *rememberCall(PyObject *module, PyObject *const *arguments,
                       Py_ssize_t count);
/// repeat_call(key, first, out, rest)
PyObject *repeatCall(PyObject *module, PyObject *const *arguments,
                     Py_ssize_t count);
/// forget_calls()
PyObject *forgetCalls(PyObject *module, PyObject *unused);

} // namespace qgemm::python

#endif // QGEMM_PYTHON_RECENTCALLS_H
