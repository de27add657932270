// A custom call has one attribute: the key of a registered function. Its
// operands are the function's arguments, and its results are the function's and
// then the workspace, so XLA plans all the memory.

#include "Xla.h"

#include "Launcher.h"
#include "XlaAbi.h"

#include <algorithm>
#include <map>
#include <mutex>

using namespace qgemm::python;
namespace bindings = mlir::qgemm::bindings;

/// In place of a CUDA ordinal.
static constexpr int32_t kHost = -1;

namespace {

/// XLA does not say when the last executable with a key is gone, so a function
/// stays until the process ends.
class Registry {
public:
  using Key = std::pair<int64_t, int32_t>;

  static Registry &get() {
    // XLA's threads may outlive static destructors.
    static auto *registry = new Registry;
    return *registry;
  }

  void add(Key key, const bindings::Function &function) {
    std::scoped_lock lock(mutex);
    functions[key] = std::make_shared<bindings::Function>(function);
  }

  std::shared_ptr<const bindings::Function> find(Key key) {
    std::scoped_lock lock(mutex);
    auto found = functions.find(key);
    return found == functions.end() ? nullptr : found->second;
  }

private:
  std::mutex mutex;
  std::map<Key, std::shared_ptr<const bindings::Function>> functions;
};

} // namespace

static QGemmTensor makeDense(void *data, std::span<const int64_t> shape) {
  QGemmTensor tensor{.data = data};
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    tensor.shape[axis] = shape[axis];
    tensor.strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return tensor;
}

static bool appendTensors(const xla::Buffers &given,
                          const std::vector<bindings::Slot> &slots,
                          std::vector<QGemmTensor> &tensors) {
  for (int64_t index = 0; const bindings::Slot &slot : slots) {
    const xla::Buffer &buffer = *given.buffers[index++];
    if (buffer.rank != slot.rank)
      return false;
    tensors.push_back(makeDense(
        buffer.data, {buffer.shape, static_cast<size_t>(buffer.rank)}));
  }
  return true;
}

static bindings::Failure run(const xla::CallFrame &frame, int32_t gpu,
                             void *stream) {
  const xla::Attributes &attributes = frame.attributes;
  if (attributes.count != 1 || attributes.kinds[0] != xla::kScalarAttribute)
    return "the custom call does not have one key";
  const auto *key = static_cast<const xla::Scalar *>(attributes.values[0]);
  auto function =
      Registry::get().find({*static_cast<const int64_t *>(key->value), gpu});
  if (!function)
    return "the computation was traced for another device, or in another "
           "process";

  std::vector<QGemmTensor> tensors;
  if (frame.arguments.count != std::ssize(function->arguments) ||
      frame.results.count != std::ssize(function->results) + 1 ||
      !appendTensors(frame.arguments, function->arguments, tensors) ||
      !appendTensors(frame.results, function->results, tensors) ||
      frame.results.buffers[function->results.size()]->rank != 1)
    return "the custom call does not have the function's signature";

  const xla::Buffer &workspace =
      *frame.results.buffers[function->results.size()];
  auto skipped = static_cast<int64_t>(
      -reinterpret_cast<uintptr_t>(workspace.data) % QGEMM_WORKSPACE_ALIGNMENT);
  QGemmCall call{.tensors = tensors.data(), .stream = stream};
  if (workspace.shape[0] > skipped) {
    call.workspace = static_cast<char *>(workspace.data) + skipped;
    call.workspaceBytes = workspace.shape[0] - skipped;
  }
  return bindings::call(*function, call);
}

template <bool IsForGpu>
static xla::Error *handle(xla::CallFrame *frame) {
  if (frame->extensions && frame->extensions->kind == xla::kMetadataExtension) {
    xla::Metadata &metadata =
        *static_cast<xla::MetadataRequest *>(frame->extensions)->metadata;
    metadata.version = {
        {sizeof(xla::Version)}, xla::kMajorVersion, xla::kMinorVersion};
    metadata.traits = 0;
    return nullptr;
  }
  xla::Request<int32_t> gpu{{sizeof gpu}, frame->context, kHost};
  xla::Request<void *> stream{{sizeof stream}, frame->context, nullptr};
  if constexpr (IsForGpu) {
    if (xla::Error *error = frame->api->getDeviceOrdinal(&gpu))
      return error;
    if (xla::Error *error = frame->api->getStream(&stream))
      return error;
  }
  bindings::Failure failure = run(*frame, gpu.answer, stream.answer);
  if (!failure)
    return nullptr;
  std::string message = "qgemm: " + *failure;
  xla::ErrorRequest request{
      {sizeof request}, message.c_str(), xla::kInvalidArgument};
  return frame->api->createError(&request);
}

PyObject *qgemm::python::getXlaHandler(PyObject *, PyObject *isForGpu) {
  auto *handler = isForGpu == Py_True ? handle<true> : handle<false>;
  return PyCapsule_New(reinterpret_cast<void *>(handler), nullptr, nullptr);
}

PyObject *qgemm::python::registerForXla(PyObject *, PyObject *arguments) {
  PyObject *capsule = nullptr;
  Py_ssize_t key = 0;
  int gpu = 0;
  if (!PyArg_ParseTuple(arguments, "Oni", &capsule, &key, &gpu))
    return nullptr;
  const auto *function = unwrap<CompiledFunction>(capsule);
  if (!function)
    return nullptr;
  Registry::get().add({key, function->runsOnGpu ? gpu : kHost},
                      function->getLatest());
  return Py_NewRef(Py_None);
}

static bool readShape(PyObject *sizes, const bindings::Slot &slot,
                      QGemmTensor &tensor) {
  if (!PyTuple_Check(sizes) || PyTuple_Size(sizes) != slot.rank)
    return fail(slot.name + " must have " + std::to_string(slot.rank) +
                " axes");
  std::vector<int64_t> shape(slot.rank);
  for (Py_ssize_t axis = 0; int64_t &size : shape)
    size = PyLong_AsLongLong(PyTuple_GetItem(sizes, axis++));
  tensor = makeDense(nullptr, shape);
  return !PyErr_Occurred();
}

PyObject *qgemm::python::queryShapes(PyObject *, PyObject *arguments) {
  PyObject *capsule = nullptr, *shapes = nullptr;
  if (!PyArg_ParseTuple(arguments, "OO!", &capsule, &PyTuple_Type, &shapes))
    return nullptr;
  const auto *first = unwrap<CompiledFunction>(capsule);
  if (!first)
    return nullptr;
  const CompiledFunction &function = first->getLatest();
  size_t count = function.arguments.size();
  if (PyTuple_Size(shapes) != std::ssize(function.arguments))
    return raise("the function takes " + std::to_string(count) + " arguments");
  std::vector<QGemmTensor> tensors(count + function.results.size());
  for (Py_ssize_t index = 0; const bindings::Slot &slot : function.arguments) {
    if (!readShape(PyTuple_GetItem(shapes, index), slot, tensors[index]))
      return nullptr;
    ++index;
  }
  QGemmCall call{.tensors = tensors.data(), .isQuery = 1};
  if (bindings::Failure failure = bindings::call(function, call))
    return raise(*failure);
  Object results = makeTuple(function.results, [&](const bindings::Slot &slot) {
    std::span<const int64_t> shape(tensors[count++].shape, slot.rank);
    return makeTuple(shape, PyLong_FromLongLong).release();
  });
  int64_t slack = call.workspaceBytes > 0 ? QGEMM_WORKSPACE_ALIGNMENT : 0;
  return Py_BuildValue("(Nn)", results.release(), call.workspaceBytes + slack);
}
