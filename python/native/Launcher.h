// Calls a compiled function on the arrays of one library and device. It is
// native because a whole GEMV can take as long as a hundred lines of Python.

#ifndef QGEMM_PYTHON_LAUNCHER_H
#define QGEMM_PYTHON_LAUNCHER_H

#include "Object.h"

#include "qgemm/Bindings/Bindings.h"

namespace qgemm::python {

struct CompiledFunction : mlir::qgemm::bindings::Function {
  static constexpr const char *kName = "qgemm.Function";

  const CompiledFunction &getLatest() const {
    return successor ? unwrap<CompiledFunction>(successor.get())->getLatest()
                     : *this;
  }

  /// What launchers call instead, once it has been tuned. This one stays,
  /// because another thread may be in a call of it.
  Object successor;
};

/// If set, a list that gains a program and its arguments' shapes for each call
/// that this thread makes.
inline thread_local PyObject *recordedCalls = nullptr;

/// make_launcher(program, device, result_dtypes, byte_dtype, is_aligned).
/// `_native.pyi` describes the callable that it returns.
PyObject *makeLauncher(PyObject *module, PyObject *arguments);

/// measure_workspace(launcher, arguments)
PyObject *measureWorkspace(PyObject *module, PyObject *arguments);

} // namespace qgemm::python

#endif // QGEMM_PYTHON_LAUNCHER_H
