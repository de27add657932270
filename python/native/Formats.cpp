#include "Formats.h"

#include "Gil.h"
#include "View.h"
#include "qgemm/Bindings/Bindings.h"
#include "qgemm/Formats/Gguf.h"
#include "qgemm/Formats/Search.h"

#include <bit>

using namespace qgemm::python;
namespace bindings = mlir::qgemm::bindings;
namespace gguf = mlir::qgemm::gguf;
namespace fitting = mlir::qgemm::search;

/// The memory of a dense matrix of that many bytes. Null after an error.
template <typename Element>
static Element *getMatrix(PyObject *capsule, int64_t rows, int64_t columns) {
  const View *view = capsule ? unwrap<View>(capsule) : nullptr;
  if (!view)
    return nullptr;
  int64_t bytes = columns * static_cast<int64_t>(sizeof(Element));
  if (view->rank != 2 || !view->isUsable() || view->shape[0] != rows ||
      view->shape[1] * view->elementBytes != bytes ||
      (rows > 1 && bytes > 0 && view->strides[0] != bytes)) {
    raise("an array is not a dense matrix of the size that its format needs");
    return nullptr;
  }
  return reinterpret_cast<Element *>(view->data);
}

PyObject *qgemm::python::splitGguf(PyObject *, PyObject *arguments) {
  const char *name = nullptr;
  Py_ssize_t count = 0;
  PyObject *source = nullptr, *arrays = nullptr;
  if (!PyArg_ParseTuple(arguments, "snOO!", &name, &count, &source,
                        &PyTuple_Type, &arrays))
    return nullptr;
  const gguf::Type *type = gguf::findType(name);
  if (!type)
    return raise(std::string(name) + " is not a GGUF type that qgemm reads");
  const auto *blocks = getMatrix<uint8_t>(source, count, type->blockBytes);
  if (!blocks)
    return nullptr;
  std::vector<uint8_t *> parts;
  for (const gguf::Part &part : type->parts) {
    PyObject *array = PyTuple_GetItem(arrays, std::ssize(parts));
    parts.push_back(getMatrix<uint8_t>(array, count, type->countBytes(part)));
    if (!parts.back())
      return nullptr;
  }
  withoutGil([&] {
    gguf::split(*type, blocks, count, parts);
    return true;
  });
  return Py_NewRef(Py_None);
}

/// `gpu` is an ordinal, a stream, and a function that allocates a row of
/// floats.
static PyObject *launchSearch(const fitting::Job &job, PyObject *gpu) {
  int device = 0;
  unsigned long long stream = 0;
  PyObject *allocate = nullptr;
  if (!PyArg_ParseTuple(gpu, "iKO", &device, &stream, &allocate))
    return nullptr;
  Py_ssize_t count = fitting::measureWorkspace(job);
  Object view(PyObject_CallFunction(allocate, "n", count));
  auto *workspace = getMatrix<float>(view.get(), 1, count);
  if (PyErr_Occurred())
    return nullptr;
  if (bindings::Failure failure = withoutGil([&] {
        return bindings::launchSearch(job, device, workspace,
                                      std::bit_cast<void *>(stream));
      }))
    return raise(*failure);
  return Py_NewRef(Py_None);
}

PyObject *qgemm::python::search(PyObject *, PyObject *arguments) {
  fitting::Format format{};
  fitting::ScaleType &scale = format.scale;
  int isSigned = 0, offset = 0;
  Py_ssize_t count = 0, rows = 0, columns = 0;
  PyObject *gpu = nullptr;
  std::array<PyObject *, 7> arrays{};
  auto &[levels, values, codes, scales, offsets, subScales, subMinimums] =
      arrays;
  if (!PyArg_ParseTuple(
          arguments, "(nO(ifff)pinni)(nn)O(OOOOO)O", &count, &levels,
          &scale.fractionBits, &scale.smallest, &scale.smallestNormal,
          &scale.largest, &isSigned, &offset, &format.block, &format.subBlock,
          &format.largestSubScale, &rows, &columns, &values, &codes, &scales,
          &offsets, &subScales, &subMinimums, &gpu))
    return nullptr;
  format.allowsNegativeScales = isSigned != 0;
  format.offset = static_cast<fitting::Offset>(offset);
  const auto *row = getMatrix<float>(levels, 1, count);
  int64_t blocks = (columns + format.block - 1) / format.block,
          subBlocks = (columns + format.subBlock - 1) / format.subBlock;
  const auto *matrix = getMatrix<float>(values, rows, columns);
  fitting::Result result{getMatrix<uint8_t>(codes, rows, columns),
                         getMatrix<float>(scales, rows, blocks),
                         getMatrix<float>(offsets, rows, blocks),
                         getMatrix<int8_t>(subScales, rows, subBlocks),
                         getMatrix<int8_t>(subMinimums, rows, subBlocks)};
  if (PyErr_Occurred())
    return nullptr;
  format.levels = fitting::Levels::of(row, static_cast<int>(count));
  fitting::Job job{format, matrix, rows, columns, result};
  if (gpu != Py_None)
    return launchSearch(job, gpu);
  withoutGil([&] {
    fitting::quantize(job);
    return true;
  });
  return Py_NewRef(Py_None);
}
