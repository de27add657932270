// Lets XLA call compiled functions, without Python or the GIL.

#ifndef QGEMM_PYTHON_XLA_H
#define QGEMM_PYTHON_XLA_H

#include "Object.h"

namespace qgemm::python {

/// get_xla_handler(is_for_gpu)
PyObject *getXlaHandler(PyObject *module, PyObject *isForGpu);

/// register_for_xla(function, key, gpu)
PyObject *registerForXla(PyObject *module, PyObject *arguments);

/// query_shapes(function, shapes)
PyObject *queryShapes(PyObject *module, PyObject *arguments);

} // namespace qgemm::python

#endif // QGEMM_PYTHON_XLA_H
