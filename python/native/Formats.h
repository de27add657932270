// The functions of `qgemm._native` that convert weights.

#ifndef QGEMM_PYTHON_FORMATS_H
#define QGEMM_PYTHON_FORMATS_H

#include "Object.h"

namespace qgemm::python {

/// split_gguf(type, count, blocks, parts)
PyObject *splitGguf(PyObject *module, PyObject *arguments);
/// search(format, shape, values, results, gpu)
PyObject *search(PyObject *module, PyObject *arguments);

} // namespace qgemm::python

#endif // QGEMM_PYTHON_FORMATS_H
