#include "View.h"

#include <algorithm>
#include <cstdlib>
#include <dlpack/dlpack.h>
#include <utility>
#include <vector>

using namespace qgemm::python;

namespace {

/// The start of every NumPy array, which is the same in versions 1 and 2 of its
/// ABI. The buffer protocol is not in Python 3.10's limited API, and takes only
/// some dtypes.
struct NumpyArray {
  static constexpr int kWritable = 0x400;

  PyObject head;
  char *data;
  int rank;
  const intptr_t *shape;
  const intptr_t *strides;
  PyObject *base;
  PyObject *dtype;
  int flags;
};

/// The table of C functions in version 1 of DLPack's exchange API, for which
/// the system's header may be too old.
struct ExchangeApi {
  static constexpr const char *kName = "dlpack_exchange_api";

  uint32_t major, minor;
  const ExchangeApi *previous;
  void *allocate, *exportTensor, *importTensor;
  /// May be null. Returns 0, or else has raised an exception.
  int (*describe)(void *object, DLTensor *tensor);
};

/// What describes PyTorch's plain tensors, if its version has that. Subclasses
/// may override the methods that it bypasses.
struct PlainTensors {
  PlainTensors() {
    Object torch(PyImport_ImportModule("torch"));
    auto get = [](const Object &parent, const char *name) {
      return Object(parent ? PyObject_GetAttrString(parent.get(), name)
                           : nullptr);
    };
    Object tensor = get(torch, "Tensor");
    Object parameter = tensor ? get(get(torch, "nn"), "Parameter") : nullptr;
    Object capsule =
        parameter ? get(tensor, "__dlpack_c_exchange_api__") : nullptr;
    const ExchangeApi *api =
        capsule ? unwrap<ExchangeApi>(capsule.get()) : nullptr;
    PyErr_Clear();
    if (api && api->major == 1 && api->describe) {
      describe = api->describe;
      types = {tensor.release(), parameter.release()};
    }
  }

  bool contains(PyObject *tensor) const {
    auto *type = reinterpret_cast<PyObject *>(Py_TYPE(tensor));
    return type == types[0] || type == types[1];
  }

  decltype(ExchangeApi::describe) describe = nullptr;
  std::array<PyObject *, 2> types{};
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

std::optional<View> View::foldRows() const {
  int64_t columns = shape[rank - 1], rows = 1;
  int64_t pitch =
      (std::max<int64_t>(columns, 1) * elementBytes + kRowAlignment - 1) &
      -kRowAlignment;
  for (int64_t axis = rank - 2; axis >= 0; --axis) {
    if (shape[axis] > 1 && !isEmpty()) {
      if (rows == 1)
        pitch = strides[axis];
      else if (strides[axis] != pitch * rows)
        return std::nullopt;
    }
    rows *= shape[axis];
  }
  return View{.owner = share(owner.get()),
              .data = data,
              .rank = 2,
              .elementBytes = elementBytes,
              .shape = {rows, columns},
              .strides = {pitch, strides[rank - 1]},
              .isWritable = isWritable};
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
static bool fill(View &view, PyObject *owner, char *data, int64_t elementBytes,
                 int64_t rank, const Size *shape, const Size *strides,
                 int64_t strideUnit, bool isWritable = true) {
  if (!checkRank(rank))
    return false;
  view = {.owner = share(owner),
          .data = data,
          .rank = rank,
          .elementBytes = elementBytes,
          .isWritable = isWritable};
  for (int64_t axis = 0; axis < rank; ++axis)
    view.shape[axis] = shape[axis];
  bool isEmpty = view.isEmpty();
  if (!data && !isEmpty)
    return fail("an array has elements, but no memory that holds them");
  int64_t dense = elementBytes;
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    bool matters = strides && shape[axis] > 1 && !isEmpty;
    int64_t &stride = view.strides[axis];
    stride = matters ? strides[axis] * strideUnit : dense;
    if (shape[axis] == 1 && axis + 1 < rank)
      stride =
          (std::max(dense, view.strides[axis + 1]) + View::kRowAlignment - 1) &
          -View::kRowAlignment;
    dense *= std::max<int64_t>(shape[axis], 1);
  }
  return true;
}

/// A capsule with the view that `read` fills.
template <typename Read>
static PyObject *makeView(Read read) {
  auto view = std::make_unique<View>();
  return read(*view) ? wrap(std::move(view)) : nullptr;
}

/// `array` must be an instance of `numpy.ndarray`.
static bool readNumpyArray(PyObject *array, View &view) {
  static PyObject *itemsize = PyUnicode_InternFromString("itemsize");
  // The latest dtype, which is kept alive, and its width. The GIL guards them.
  static PyObject *dtype = nullptr;
  static int64_t elementBytes = 0;
  const auto *source = reinterpret_cast<const NumpyArray *>(array);
  Object earlier;
  if (source->dtype != dtype) {
    Object width(PyObject_GetAttr(source->dtype, itemsize));
    if (!width)
      return false;
    earlier.reset(std::exchange(dtype, Py_NewRef(source->dtype)));
    elementBytes = PyLong_AsLongLong(width.get());
  }
  return fill(view, array, source->data, elementBytes, source->rank,
              source->shape, source->strides, 1,
              (source->flags & NumpyArray::kWritable) != 0);
}

/// `numpy.ndarray`, once an array has been read. The GIL guards it. A static's
/// initializer would hold a lock of its own while an import lets other threads
/// run.
static PyObject *numpyType = nullptr;

PyObject *qgemm::python::getPlainNumpyDtype(PyObject *array) {
  return reinterpret_cast<PyObject *>(Py_TYPE(array)) == numpyType
             ? reinterpret_cast<const NumpyArray *>(array)->dtype
             : nullptr;
}

bool qgemm::python::readNumpy(PyObject *array, View &view) {
  PyObject *&type = numpyType;
  if (!type) {
    Object numpy(PyImport_ImportModule("numpy"));
    type = numpy ? PyObject_GetAttrString(numpy.get(), "ndarray") : nullptr;
    if (!type)
      return false;
  }
  return PyObject_TypeCheck(array, reinterpret_cast<PyTypeObject *>(type))
             ? readNumpyArray(array, view)
             : fail("an operand is not a NumPy array");
}

PyObject *qgemm::python::viewNumpy(PyObject *, PyObject *array) {
  return makeView([&](View &view) { return readNumpy(array, view); });
}

static bool readDlpack(PyObject *owner, const DLTensor &tensor, View &view) {
  int64_t bytes = tensor.dtype.bits * tensor.dtype.lanes / 8;
  return fill(view, owner,
              static_cast<char *>(tensor.data) + tensor.byte_offset, bytes,
              tensor.ndim, tensor.shape, tensor.strides, bytes);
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
  return makeView(
      [&](View &view) { return readDlpack(capsule, tensor, view); });
}

/// The same as `fill`, from a Python integer and two tuples.
static bool readAddress(View &view, PyObject *owner, PyObject *address,
                        int64_t elementBytes, PyObject *shapeTuple,
                        PyObject *strideTuple, int64_t strideUnit) {
  int64_t rank = PyTuple_Size(shapeTuple);
  if (!checkRank(rank))
    return false;
  std::array<int64_t, QGEMM_MAX_RANK> shape{}, strides{};
  for (int64_t axis = 0; axis < rank; ++axis) {
    shape[axis] = PyLong_AsLongLong(PyTuple_GetItem(shapeTuple, axis));
    strides[axis] = PyLong_AsLongLong(PyTuple_GetItem(strideTuple, axis));
  }
  auto *data = static_cast<char *>(PyLong_AsVoidPtr(address));
  return !PyErr_Occurred() && fill(view, owner, data, elementBytes, rank,
                                   shape.data(), strides.data(), strideUnit);
}

PyObject *qgemm::python::viewAddress(PyObject *, PyObject *arguments) {
  PyObject *owner = nullptr, *address = nullptr;
  PyObject *shape = nullptr, *strides = nullptr;
  int elementBytes = 0;
  if (!PyArg_ParseTuple(arguments, "OOiO!O!", &owner, &address, &elementBytes,
                        &PyTuple_Type, &shape, &PyTuple_Type, &strides))
    return nullptr;
  return makeView([&](View &view) {
    return readAddress(view, owner, address, elementBytes, shape, strides, 1);
  });
}

/// Restates PyTorch's RuntimeError for a tensor without an address or strides.
static bool refuseTensor() {
  if (!PyErr_ExceptionMatches(PyExc_RuntimeError))
    return false;
  PyObject *type = nullptr, *value = nullptr, *traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  Object owned[] = {Object(type), Object(value), Object(traceback)};
  PyErr_Format(errorType,
               "a tensor is not a plain strided one (qgemm takes no "
               "sparse tensors, and does not run under torch.func): %S",
               value);
  return false;
}

static Object callMethod(PyObject *object, PyObject *name) {
  return Object(PyObject_CallMethodObjArgs(object, name, nullptr));
}

/// For any dtype and any subclass.
static bool readThroughMethods(PyObject *tensor, View &view) {
  static PyObject *dataPtr = PyUnicode_InternFromString("data_ptr");
  static PyObject *stride = PyUnicode_InternFromString("stride");
  static PyObject *shapeName = PyUnicode_InternFromString("shape");
  static PyObject *itemsize = PyUnicode_InternFromString("itemsize");
  Object address = callMethod(tensor, dataPtr);
  Object strides = address ? callMethod(tensor, stride) : nullptr;
  Object shape(strides ? PyObject_GetAttr(tensor, shapeName) : nullptr);
  Object width(shape ? PyObject_GetAttr(tensor, itemsize) : nullptr);
  if (!width)
    return refuseTensor();
  int64_t bytes = PyLong_AsLongLong(width.get());
  return readAddress(view, tensor, address.get(), bytes, shape.get(),
                     strides.get(), bytes);
}

/// Fills `described` if the tensor is one that the exchange API can describe.
static bool describePlain(PyObject *tensor, DLTensor &described) {
  static std::optional<PlainTensors> plain;
  if (!plain)
    plain = PlainTensors();
  if (!plain->contains(tensor))
    return false;
  if (plain->describe(tensor, &described) == 0)
    return described.dtype.bits * described.dtype.lanes % 8 == 0;
  PyErr_Clear();
  return false;
}

bool qgemm::python::readTorch(PyObject *tensor, View &view) {
  static PyObject *isNeg = PyUnicode_InternFromString("is_neg");
  Object isNegated = callMethod(tensor, isNeg);
  if (!isNegated)
    return refuseTensor();
  if (isNegated.get() == Py_True)
    return fail("a tensor is negated lazily, so its memory is not its "
                "values: call resolve_neg");
  DLTensor described{.device = {kDLCPU}};
  return describePlain(tensor, described) ? readDlpack(tensor, described, view)
                                          : readThroughMethods(tensor, view);
}

PyObject *qgemm::python::viewTorch(PyObject *, PyObject *tensor) {
  return makeView([&](View &view) { return readTorch(tensor, view); });
}

PyObject *qgemm::python::fingerprintTensors(PyObject *, PyObject *list) {
  static PyObject *requiresGrad = PyUnicode_InternFromString("requires_grad");
  std::vector<int64_t> fields;
  fields.reserve(64);
  for (Py_ssize_t index = 0; index < PyList_Size(list); ++index) {
    PyObject *tensor = PyList_GetItem(list, index);
    DLTensor found{.device = {kDLCPU}};
    if (!describePlain(tensor, found))
      return Py_NewRef(Py_None);
    fields.insert(fields.end(),
                  {reinterpret_cast<intptr_t>(found.data),
                   static_cast<int64_t>(found.byte_offset), found.dtype.code,
                   found.dtype.bits, found.ndim});
    fields.insert(fields.end(), found.shape, found.shape + found.ndim);
    if (found.strides)
      fields.insert(fields.end(), found.strides, found.strides + found.ndim);
    Object flag(PyObject_GetAttr(tensor, requiresGrad));
    if (!flag)
      return nullptr;
    fields.push_back(flag.get() == Py_True ? 1 : 0);
  }
  return PyErr_Occurred()
             ? nullptr
             : PyBytes_FromStringAndSize(
                   reinterpret_cast<const char *>(fields.data()),
                   static_cast<Py_ssize_t>(fields.size() * sizeof(int64_t)));
}
