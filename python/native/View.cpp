#include "View.h"

#include <algorithm>
#include <cstdlib>
#include <dlpack/dlpack.h>

using namespace qgemm::python;

namespace {

/// What a NumPy array's `__array_struct__` points at. Unlike the buffer
/// protocol it is in Python 3.10's limited API, and takes any dtype.
struct ArrayInterface {
  static constexpr const char *kName = nullptr;
  static constexpr int kWritable = 0x400;

  int two;
  int rank;
  char kind;
  int elementBytes;
  int flags;
  const intptr_t *shape;
  const intptr_t *strides;
  char *data;
};

/// The addresses from a view's lowest byte to just past its highest.
struct Extent {
  explicit Extent(const View &view)
      : begin(reinterpret_cast<intptr_t>(view.data)),
        end(begin + view.elementBytes) {
    for (int64_t axis = 0; axis < view.rank; ++axis) {
      int64_t reach = (view.shape[axis] - 1) * view.strides[axis];
      (reach < 0 ? begin : end) += reach;
    }
  }

  intptr_t begin;
  intptr_t end;
};

} // namespace

bool View::isEmpty() const {
  return std::ranges::find(getShape(), 0) != getShape().end();
}

bool View::isUsable() const {
  // Element sizes are powers of two.
  auto bits = reinterpret_cast<intptr_t>(data);
  for (int64_t stride : strides)
    bits |= stride;
  return bits >= 0 && (bits & (elementBytes - 1)) == 0 &&
         (rank == 0 || strides[rank - 1] == elementBytes);
}

bool View::hasAlignedRows() const {
  auto bits = reinterpret_cast<intptr_t>(data);
  for (int64_t axis = 0; axis + 1 < rank; ++axis) {
    bits |= strides[axis];
    if (strides[axis] <
        (axis + 2 == rank ? shape[axis + 1] * elementBytes : strides[axis + 1]))
      return false;
  }
  return isEmpty() || bits % kRowAlignment == 0;
}

bool View::hasPaddedRows() const {
  constexpr int64_t kCacheLine = 64;
  return hasAlignedRows() && (rank < 2 || shape[rank - 2] <= 1 || isEmpty() ||
                              strides[rank - 2] % kCacheLine == 0);
}

bool View::overlaps(const View &other) const {
  Extent own(*this), theirs(other);
  if (isEmpty() || other.isEmpty() || own.end <= theirs.begin ||
      theirs.end <= own.begin)
    return false;
  if (rank != 2 || other.rank != 2 || !isUsable() || !other.isUsable() ||
      strides[0] != other.strides[0] || strides[0] == 0)
    return true;
  // The rows interleave. They are apart if theirs fit in the gaps between ours.
  int64_t pitch = strides[0];
  int64_t start = ((theirs.begin - own.begin) % pitch + pitch) % pitch;
  return start < shape[1] * elementBytes ||
         start + other.shape[1] * other.elementBytes > pitch;
}

bool View::overlapsItself() const {
  // Each axis must step over all that the axes with smaller strides reach.
  for (int64_t axis = 0; axis < rank; ++axis) {
    int64_t step = std::abs(strides[axis]), reach = elementBytes;
    for (int64_t other = 0; other < rank; ++other)
      if (other != axis && std::abs(strides[other]) <= step)
        reach += (shape[other] - 1) * std::abs(strides[other]);
    if (shape[axis] > 1 && step < reach && !isEmpty())
      return true;
  }
  return false;
}

std::unique_ptr<View> View::foldRows() const {
  int64_t columns = shape[rank - 1], rows = 1;
  int64_t pitch =
      (std::max<int64_t>(columns, 1) * elementBytes + kRowAlignment - 1) &
      -kRowAlignment;
  for (int64_t axis = rank - 2; axis >= 0; --axis) {
    if (shape[axis] > 1 && !isEmpty()) {
      if (rows == 1)
        pitch = strides[axis];
      else if (strides[axis] != pitch * rows)
        return nullptr;
    }
    rows *= shape[axis];
  }
  return std::make_unique<View>(View{.owner = share(owner.get()),
                                     .data = data,
                                     .rank = 2,
                                     .elementBytes = elementBytes,
                                     .shape = {rows, columns},
                                     .strides = {pitch, strides[rank - 1]},
                                     .isWritable = isWritable});
}

QGemmTensor View::getTensor() const {
  QGemmTensor tensor{.data = data};
  int shift = __builtin_ctzll(elementBytes);
  for (int64_t axis = 0; axis < rank; ++axis) {
    tensor.shape[axis] = shape[axis];
    tensor.strides[axis] = strides[axis] >> shift;
  }
  return tensor;
}

static bool checkRank(int64_t rank) {
  return rank <= QGEMM_MAX_RANK ||
         fail("an array has " + std::to_string(rank) +
              " axes, but the most that qgemm takes is " +
              std::to_string(QGEMM_MAX_RANK));
}

/// `strides` count `strideUnit` bytes, and may be null for a dense array.
template <typename Size>
static PyObject *makeView(PyObject *owner, char *data, int64_t elementBytes,
                          int64_t rank, const Size *shape, const Size *strides,
                          int64_t strideUnit, bool isWritable = true) {
  if (!checkRank(rank))
    return nullptr;
  auto view = std::make_unique<View>(View{.owner = share(owner),
                                          .data = data,
                                          .rank = rank,
                                          .elementBytes = elementBytes,
                                          .isWritable = isWritable});
  std::copy_n(shape, rank, view->shape.begin());
  bool isEmpty = view->isEmpty();
  if (!data && !isEmpty)
    return raise("an array has elements, but no memory that holds them");
  int64_t dense = elementBytes;
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    bool matters = strides && shape[axis] > 1 && !isEmpty;
    int64_t &stride = view->strides[axis];
    stride = matters ? strides[axis] * strideUnit : dense;
    if (shape[axis] == 1 && axis + 1 < rank)
      stride =
          (std::max(dense, view->strides[axis + 1]) + View::kRowAlignment - 1) &
          -View::kRowAlignment;
    dense *= std::max<int64_t>(shape[axis], 1);
  }
  return wrap(std::move(view));
}

PyObject *qgemm::python::viewNumpy(PyObject *, PyObject *array) {
  static PyObject *name = PyUnicode_InternFromString("__array_struct__");
  Object capsule(PyObject_GetAttr(array, name));
  auto *source = capsule ? unwrap<ArrayInterface>(capsule.get()) : nullptr;
  if (!source)
    return nullptr;
  return makeView(array, source->data, source->elementBytes, source->rank,
                  source->shape, source->strides, 1,
                  (source->flags & ArrayInterface::kWritable) != 0);
}

PyObject *qgemm::python::viewDlpack(PyObject *, PyObject *capsule) {
  // The capsule is not consumed, so it releases the tensor when the view dies.
  const auto *managed =
      static_cast<DLManagedTensor *>(PyCapsule_GetPointer(capsule, "dltensor"));
  if (!managed)
    return nullptr;
  const DLTensor &tensor = managed->dl_tensor;
  if (tensor.dtype.bits % 8 != 0 || tensor.dtype.lanes != 1)
    return raise("an array has elements of " +
                 std::to_string(tensor.dtype.bits) +
                 " bits; pass its bytes as uint8");
  int64_t bytes = tensor.dtype.bits / 8;
  return makeView(capsule,
                  static_cast<char *>(tensor.data) + tensor.byte_offset, bytes,
                  tensor.ndim, tensor.shape, tensor.strides, bytes);
}

/// The same as `makeView`, from a Python integer and two tuples.
static PyObject *readView(PyObject *owner, PyObject *address,
                          int64_t elementBytes, PyObject *shapeTuple,
                          PyObject *strideTuple, int64_t strideUnit) {
  int64_t rank = PyTuple_Size(shapeTuple);
  if (!checkRank(rank))
    return nullptr;
  std::array<int64_t, QGEMM_MAX_RANK> shape{}, strides{};
  for (int64_t axis = 0; axis < rank; ++axis) {
    shape[axis] = PyLong_AsLongLong(PyTuple_GetItem(shapeTuple, axis));
    strides[axis] = PyLong_AsLongLong(PyTuple_GetItem(strideTuple, axis));
  }
  auto *data = static_cast<char *>(PyLong_AsVoidPtr(address));
  if (PyErr_Occurred())
    return nullptr;
  return makeView(owner, data, elementBytes, rank, shape.data(), strides.data(),
                  strideUnit);
}

PyObject *qgemm::python::viewAddress(PyObject *, PyObject *arguments) {
  PyObject *owner = nullptr, *address = nullptr;
  PyObject *shape = nullptr, *strides = nullptr;
  int elementBytes = 0;
  if (!PyArg_ParseTuple(arguments, "OOiO!O!", &owner, &address, &elementBytes,
                        &PyTuple_Type, &shape, &PyTuple_Type, &strides))
    return nullptr;
  return readView(owner, address, elementBytes, shape, strides, 1);
}

/// Restates PyTorch's RuntimeError for a tensor without an address or strides.
static std::nullptr_t refuseTensor() {
  if (!PyErr_ExceptionMatches(PyExc_RuntimeError))
    return nullptr;
  PyObject *type = nullptr, *value = nullptr, *traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  Object owned[] = {Object(type), Object(value), Object(traceback)};
  PyErr_Format(errorType,
               "a tensor is not a plain strided one (qgemm takes no "
               "sparse tensors, and does not run under torch.func): %S",
               value);
  return nullptr;
}

// Several times faster than DLPack, and it takes every dtype.
PyObject *qgemm::python::viewTorch(PyObject *, PyObject *tensor) {
  static PyObject *dataPtr = PyUnicode_InternFromString("data_ptr");
  static PyObject *stride = PyUnicode_InternFromString("stride");
  static PyObject *shapeName = PyUnicode_InternFromString("shape");
  static PyObject *itemsize = PyUnicode_InternFromString("itemsize");
  static PyObject *isNeg = PyUnicode_InternFromString("is_neg");
  auto call = [&](PyObject *name) {
    return Object(PyObject_CallMethodObjArgs(tensor, name, nullptr));
  };
  Object address = call(dataPtr);
  Object strides = address ? call(stride) : nullptr;
  Object shape(strides ? PyObject_GetAttr(tensor, shapeName) : nullptr);
  Object width(shape ? PyObject_GetAttr(tensor, itemsize) : nullptr);
  Object isNegated = width ? call(isNeg) : nullptr;
  if (!isNegated)
    return refuseTensor();
  if (isNegated.get() == Py_True)
    return raise("a tensor is negated lazily, so its memory is not its "
                 "values: call resolve_neg");
  int64_t bytes = PyLong_AsLongLong(width.get());
  return readView(tensor, address.get(), bytes, shape.get(), strides.get(),
                  bytes);
}
