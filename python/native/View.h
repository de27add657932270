// Where an array's elements are, whichever library it belongs to.

#ifndef QGEMM_PYTHON_VIEW_H
#define QGEMM_PYTHON_VIEW_H

#include "Object.h"

#include "qgemm/Runtime/Runtime.h"

#include <array>
#include <optional>

namespace qgemm::python {

struct View {
  static constexpr const char *kName = "qgemm.View";
  /// What a GPU's asynchronous copies need, in bytes.
  static constexpr int64_t kRowAlignment = 16;

  std::span<const int64_t> getShape() const {
    return {shape.data(), static_cast<size_t>(rank)};
  }
  bool isEmpty() const;
  /// Whether a kernel can use the memory as it is: rows are contiguous, strides
  /// are not negative, and elements are aligned.
  bool isUsable() const;
  /// Whether each row starts on a boundary of kRowAlignment, after the end of
  /// the row before it.
  bool hasAlignedRows() const;
  /// Whether that holds, and the rows are also whole cache lines apart.
  bool hasPaddedRows() const;
  /// Whether the two may share a byte. Exact for slices of one matrix.
  bool overlaps(const View &other) const;
  /// Whether two elements may share a byte, as those of a broadcast do.
  bool overlapsItself() const;
  /// The matrix whose rows are all the leading axes, if they are evenly spaced.
  std::optional<View> foldRows() const;
  QGemmTensor getTensor() const;

  /// Keeps the memory alive.
  Object owner;
  char *data = nullptr;
  int64_t rank = 0;
  int64_t elementBytes = 0;
  std::array<int64_t, QGEMM_MAX_RANK> shape{};
  /// In bytes. Where a stride does not matter, it is that of an array with
  /// aligned rows.
  std::array<int64_t, QGEMM_MAX_RANK> strides{};
  bool isWritable = true;
};

/// Its dtype, borrowed, if it is known to be a `numpy.ndarray` and of no
/// subclass. Otherwise null, with no exception.
PyObject *getPlainNumpyDtype(PyObject *array);

/// What `view_numpy` and `view_torch` do, without allocating a capsule.
bool readNumpy(PyObject *array, View &view);
bool readTorch(PyObject *tensor, View &view);

/// view_numpy(array)
PyObject *viewNumpy(PyObject *module, PyObject *array);
/// view_torch(tensor)
PyObject *viewTorch(PyObject *module, PyObject *tensor);
/// fingerprint_tensors(tensors)
PyObject *fingerprintTensors(PyObject *module, PyObject *list);
/// view_dlpack(capsule). Writable, for the sake of arrays that we allocate.
PyObject *viewDlpack(PyObject *module, PyObject *capsule);
/// view_address(owner, address, element_bytes, shape, byte_strides)
PyObject *viewAddress(PyObject *module, PyObject *arguments);

} // namespace qgemm::python

#endif // QGEMM_PYTHON_VIEW_H
