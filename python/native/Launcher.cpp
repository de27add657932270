#include "Launcher.h"

#include "Gil.h"
#include "View.h"

#include <algorithm>
#include <cstdlib>
#include <memory_resource>
#include <numeric>

using namespace qgemm::python;
namespace bindings = mlir::qgemm::bindings;

namespace {

struct Launcher {
  static constexpr const char *kName = "qgemm.Launcher";

  const CompiledFunction *function = nullptr;
  /// The `Program` that holds `function`.
  Object program;
  Object resultDtypes, byteDtype;
  /// The attributes of a `Device`.
  Object viewers, copy, empty, emptyStrided, padRows, emptyPadded, assign,
      stream, trackCall, finish;
  /// For each argument and then each result, whether its rows must be aligned.
  std::vector<bool> isAligned;
};

/// An array and its view, both kept alive.
struct Operand {
  Object array, capsule;
  const View *view = nullptr;
  /// What `view` points at, unless that is in the capsule.
  View own;
};

/// One call, step by step.
class Call {
public:
  explicit Call(const Launcher &launcher)
      : launcher(launcher), function(launcher.function->getLatest()),
        tensors(function.arguments.size() + function.results.size(), &memory),
        operands(tensors.size(), &memory) {
    call.tensors = tensors.data();
  }

  bool readOut(PyObject *array) { return look(share(array), out); }
  bool readOuts(PyObject *arrays);
  bool readLike(PyObject *shape);
  bool readArguments(PyObject *arguments);
  bool query();
  bool makeResults();
  bool track(PyObject *arguments) const;
  bool run();
  bool record() const;
  PyObject *takeResults();
  int64_t getWorkspaceBytes() const { return call.workspaceBytes; }

private:
  bool look(Object array, Operand &operand) const;
  bool allocate(std::span<const int64_t> shape, PyObject *dtype,
                Operand &operand, bool isPadded = false) const;
  bool fold(const bindings::Slot &slot, Operand &operand) const;
  static bool checkOut(const bindings::Slot &slot, const Operand &out,
                       std::span<const int64_t> shape);
  bool prepareDevice(Operand &workspace);

  const Launcher &launcher;
  const CompiledFunction &function;
  /// Enough for most calls' lists not to use the heap.
  std::array<std::byte, 4096> stack;
  std::pmr::monotonic_buffer_resource memory{stack.data(), stack.size()};
  std::pmr::vector<QGemmTensor> tensors;
  std::pmr::vector<Operand> operands;
  Operand out;
  QGemmCall call{};
  /// The results' leading axes, and room for their columns. Empty if arguments
  /// and results have the ranks that the function says.
  std::pmr::vector<int64_t> like{&memory};
};

} // namespace

static std::string spell(std::span<const int64_t> shape) {
  std::string text;
  for (int64_t size : shape)
    text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "(" + text + ")";
}

static bool checkType(const bindings::Slot &slot, std::string_view name,
                      const View &view) {
  if (view.rank != slot.rank)
    return fail(std::string(name) + " has shape " + spell(view.getShape()) +
                ", but must have " + std::to_string(slot.rank) + " axes");
  return view.elementBytes == slot.elementBytes ||
         fail(std::string(name) + " has elements of " +
              std::to_string(view.elementBytes) + " bytes, but must hold " +
              slot.element);
}

static void *alignWorkspace(char *memory) {
  return memory +
         -reinterpret_cast<uintptr_t>(memory) % QGEMM_WORKSPACE_ALIGNMENT;
}

bool Call::look(Object array, Operand &operand) const {
  if (!array)
    return false;
  operand.array = std::move(array);
  PyObject *given = operand.array.get();
  if (PyCapsule_CheckExact(given)) {
    operand.view = unwrap<View>(given);
    return operand.view != nullptr;
  }
  if (getPlainNumpyDtype(given)) {
    operand.view = &operand.own;
    return readNumpy(given, operand.own);
  }
  auto *type = reinterpret_cast<PyObject *>(Py_TYPE(given));
  Object viewer(PyObject_GetItem(launcher.viewers.get(), type));
  if (!viewer)
    return false;
  PyCFunction own = PyCFunction_CheckExact(viewer.get())
                        ? PyCFunction_GetFunction(viewer.get())
                        : nullptr;
  if (own == viewNumpy || own == viewTorch) {
    operand.view = &operand.own;
    return (own == viewNumpy ? readNumpy : readTorch)(given, operand.own);
  }
  operand.capsule = invoke(viewer, given);
  operand.view =
      operand.capsule ? unwrap<View>(operand.capsule.get()) : nullptr;
  return operand.view != nullptr;
}

static Object makeDenseStrides(std::span<const int64_t> shape) {
  Object strides(PyTuple_New(std::ssize(shape)));
  int64_t stride = 1;
  for (Py_ssize_t axis = std::ssize(shape) - 1; strides && axis >= 0; --axis) {
    PyObject *number = PyLong_FromLongLong(stride);
    if (!number)
      return nullptr;
    PyTuple_SetItem(strides.get(), axis, number);
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

bool Call::allocate(std::span<const int64_t> shape, PyObject *dtype,
                    Operand &operand, bool isPadded) const {
  Object sizes = makeTuple(shape, PyLong_FromLongLong);
  if (!sizes)
    return false;
  if (isPadded || launcher.emptyStrided.get() == Py_None)
    return look(invoke(isPadded ? launcher.emptyPadded : launcher.empty,
                       sizes.get(), dtype),
                operand);
  Object strides = makeDenseStrides(shape);
  return strides &&
         look(invoke(launcher.emptyStrided, sizes.get(), strides.get(), dtype),
              operand);
}

bool Call::readLike(PyObject *shape) {
  for (Py_ssize_t axis = 0; axis < PyTuple_Size(shape); ++axis)
    like.push_back(PyLong_AsLongLong(PyTuple_GetItem(shape, axis)));
  return !PyErr_Occurred() &&
         (!like.empty() || fail("like must have at least one axis"));
}

/// Takes an array's leading axes as rows, with a copy if its strides need one.
bool Call::fold(const bindings::Slot &slot, Operand &operand) const {
  if (like.empty() || slot.rank != 2 || operand.view->rank == 2 ||
      operand.view->rank == 0)
    return true;
  std::optional<View> folded = operand.view->foldRows();
  if (!folded) {
    if (!look(invoke(launcher.copy, operand.view->owner.get()), operand))
      return false;
    folded = operand.view->foldRows();
  }
  if (!folded)
    return fail("the rows of " + slot.name +
                " are not evenly spaced, even in a copy");
  operand.own = std::move(*folded);
  operand.view = &operand.own;
  return true;
}

bool Call::readArguments(PyObject *arguments) {
  if (PyTuple_Size(arguments) != std::ssize(function.arguments))
    return fail("the function takes " +
                std::to_string(function.arguments.size()) + " arguments");
  for (Py_ssize_t index = 0; const bindings::Slot &slot : function.arguments) {
    Operand &operand = operands[index];
    if (!look(share(PyTuple_GetItem(arguments, index)), operand) ||
        !fold(slot, operand) || !checkType(slot, slot.name, *operand.view))
      return false;
    if (out.view && out.view->overlaps(*operand.view))
      return fail("out overlaps the input " + slot.name);
    bool isAligned = launcher.isAligned[index];
    if ((!operand.view->isUsable() ||
         (isAligned && !operand.view->hasAlignedRows())) &&
        (!look(invoke(isAligned ? launcher.padRows : launcher.copy,
                      PyCapsule_CheckExact(operand.array.get())
                          ? operand.view->owner.get()
                          : operand.array.get()),
               operand) ||
         !fold(slot, operand)))
      return false;
    if (!operand.view->isUsable())
      return fail("the rows of " + slot.name +
                  " are not contiguous, even in a copy");
    tensors[index++] = operand.view->getTensor();
  }
  return true;
}

/// Takes an array for each of several results. The arguments come first.
bool Call::readOuts(PyObject *arrays) {
  for (size_t index = function.arguments.size(); index < operands.size();
       ++index) {
    auto number = static_cast<Py_ssize_t>(index - function.arguments.size());
    if (!look(share(PyTuple_GetItem(arrays, number)), operands[index]))
      return false;
    const View &view = *operands[index].view;
    if (!view.isUsable())
      return fail("the rows of each of several outs must be contiguous");
    for (const Operand &other : std::span(operands).first(index))
      if (view.overlaps(*other.view))
        return fail("an out overlaps an input, or another out");
  }
  return true;
}

bool Call::query() {
  call.isQuery = 1;
  bindings::Failure failure = bindings::call(function, call);
  call.isQuery = 0;
  return !failure || fail(*failure);
}

bool Call::checkOut(const bindings::Slot &slot, const Operand &out,
                    std::span<const int64_t> shape) {
  if (!std::ranges::equal(out.view->getShape(), shape))
    return fail("out has shape " + spell(out.view->getShape()) +
                ", but must have shape " + spell(shape));
  if (!out.view->isWritable)
    return fail("out is read-only");
  if (out.view->overlapsItself())
    return fail("the elements of out overlap each other");
  return checkType(slot, "out", *out.view);
}

bool Call::makeResults() {
  size_t index = function.arguments.size();
  for (Py_ssize_t number = 0; const bindings::Slot &slot : function.results) {
    std::span<const int64_t> shape(tensors[index].shape, slot.rank);
    PyObject *dtype = PyTuple_GetItem(launcher.resultDtypes.get(), number++);
    if (out.view && !checkOut(slot, out, shape))
      return false;
    if (const Operand &given = operands[index]; given.view) {
      if (!checkOut(slot, given, shape))
        return false;
      tensors[index++] = given.view->getTensor();
      continue;
    }
    if (!like.empty()) {
      like.back() = shape.back();
      if (slot.rank != 2 ||
          std::accumulate(like.begin(), like.end() - 1, int64_t{1},
                          std::multiplies()) != shape[0])
        return fail("a result has shape " + spell(shape) + ", which is not " +
                    spell(like) + " as a matrix");
      shape = like;
    }
    Operand &result = operands[index];
    if (out.view && out.view->isUsable())
      result = {.array = share(out.array.get()), .view = out.view};
    else if (!allocate(shape, dtype, result,
                       launcher.isAligned[index] && shape.back() *
                                                        slot.elementBytes %
                                                        View::kRowAlignment) ||
             !fold(slot, result) || !checkType(slot, slot.name, *result.view))
      return false;
    tensors[index++] = result.view->getTensor();
  }
  return true;
}

/// Tells the array library what is about to be read and written.
bool Call::track(PyObject *arguments) const {
  if (launcher.trackCall.get() == Py_None)
    return true;
  Object results = makeTuple(
      std::span(operands).subspan(function.arguments.size()),
      [&](const Operand &result) {
        return Py_NewRef(out.view ? out.array.get() : result.array.get());
      });
  return results && invoke(launcher.trackCall, arguments, results.get(),
                           out.view ? Py_True : Py_False);
}

/// The library's allocator is ordered by stream, so the workspace may be
/// released as soon as the kernels are launched.
bool Call::prepareDevice(Operand &workspace) {
  if (call.workspaceBytes > 0) {
    int64_t bytes = call.workspaceBytes + QGEMM_WORKSPACE_ALIGNMENT;
    if (!allocate({&bytes, 1}, launcher.byteDtype.get(), workspace))
      return false;
    call.workspace = alignWorkspace(workspace.view->data);
  }
  Object stream = invoke(launcher.stream);
  call.stream = stream ? PyLong_AsVoidPtr(stream.get()) : nullptr;
  return !PyErr_Occurred();
}

bool Call::run() {
  Operand deviceWorkspace;
  std::unique_ptr<char, decltype(&std::free)> hostWorkspace(nullptr, std::free);
  // Enough for one row of most models' activations.
  alignas(QGEMM_WORKSPACE_ALIGNMENT) std::array<std::byte, 8192> small;
  if (function.runsOnGpu) {
    if (!prepareDevice(deviceWorkspace))
      return false;
  } else if (call.workspaceBytes <= std::ssize(small)) {
    call.workspace = small.data();
  } else {
    hostWorkspace.reset(static_cast<char *>(
        std::malloc(call.workspaceBytes + QGEMM_WORKSPACE_ALIGNMENT)));
    if (!hostWorkspace) {
      PyErr_NoMemory();
      return false;
    }
    call.workspace = alignWorkspace(hostWorkspace.get());
  }
  if (bindings::Failure failure =
          withoutGil([&] { return bindings::call(function, call); }))
    return fail(*failure);
  return launcher.finish.get() == Py_None || invoke(launcher.finish);
}

bool Call::record() const {
  auto getShape = [](const Operand &operand) {
    return makeTuple(operand.view->getShape(), PyLong_FromLongLong).release();
  };
  Object shapes =
      makeTuple(std::span(operands).first(function.arguments.size()), getShape);
  Object entry(shapes ? PyTuple_Pack(2, launcher.program.get(), shapes.get())
                      : nullptr);
  return entry && PyList_Append(recordedCalls, entry.get()) == 0;
}

PyObject *Call::takeResults() {
  auto results = std::span(operands).subspan(function.arguments.size());
  if (results.size() != 1)
    return makeTuple(results,
                     [](const Operand &result) {
                       return Py_NewRef(result.array.get());
                     })
        .release();
  if (!out.view || out.view->isUsable())
    return results[0].array.release();
  if (!invoke(launcher.assign, out.array.get(), results[0].array.get()))
    return nullptr;
  return out.array.release();
}

static PyObject *launch(PyObject *self, PyObject *const *arguments,
                        Py_ssize_t count) {
  const Launcher &launcher = *unwrap<Launcher>(self);
  bool hasOut = count >= 2 && arguments[1] != Py_None;
  auto results = std::ssize(launcher.function->results);
  bool hasOuts = hasOut && results > 1 && PyTuple_Check(arguments[1]) &&
                 PyTuple_Size(arguments[1]) == results;
  if (count < 1 || count > (hasOut ? 2 : 3) ||
      (hasOut && !hasOuts && results != 1))
    return raise("a launcher takes its arguments, and either like, or an out "
                 "for each result");
  Call call(launcher);
  if ((hasOut && !hasOuts && !call.readOut(arguments[1])) ||
      (count == 3 && !call.readLike(arguments[2])) ||
      !call.readArguments(arguments[0]) ||
      (hasOuts && !call.readOuts(arguments[1])) || !call.query() ||
      !call.makeResults() || !call.track(arguments[0]) || !call.run() ||
      (recordedCalls && !call.record()))
    return nullptr;
  return call.takeResults();
}

PyObject *qgemm::python::makeLauncher(PyObject *, PyObject *arguments) {
  PyObject *program = nullptr, *device = nullptr;
  PyObject *resultDtypes = nullptr, *byteDtype = nullptr, *isAligned = nullptr;
  auto launcher = std::make_unique<Launcher>();
  if (!PyArg_ParseTuple(arguments, "OOO!OO!", &program, &device, &PyTuple_Type,
                        &resultDtypes, &byteDtype, &PyTuple_Type, &isAligned))
    return nullptr;
  for (Py_ssize_t index = 0; index < PyTuple_Size(isAligned); ++index)
    launcher->isAligned.push_back(PyTuple_GetItem(isAligned, index) == Py_True);
  Object function(PyObject_GetAttrString(program, "function"));
  launcher->function =
      function ? unwrap<CompiledFunction>(function.get()) : nullptr;
  launcher->program = share(program);
  launcher->resultDtypes = share(resultDtypes);
  launcher->byteDtype = share(byteDtype);
  auto bind = [&](Object &attribute, const char *name) {
    attribute.reset(PyObject_GetAttrString(device, name));
    return attribute != nullptr;
  };
  if (!launcher->function || !bind(launcher->viewers, "viewers") ||
      !bind(launcher->copy, "copy_any") || !bind(launcher->empty, "empty") ||
      !bind(launcher->emptyStrided, "empty_strided") ||
      !bind(launcher->padRows, "pad_rows") ||
      !bind(launcher->emptyPadded, "empty_padded") ||
      !bind(launcher->assign, "assign") || !bind(launcher->stream, "stream") ||
      !bind(launcher->trackCall, "track_call") ||
      !bind(launcher->finish, "finish"))
    return nullptr;

  static PyMethodDef definition = defineFastCall("launch", launch);
  Object self(wrap(std::move(launcher)));
  return self ? PyCFunction_NewEx(&definition, self.get(), nullptr) : nullptr;
}

PyObject *qgemm::python::measureWorkspace(PyObject *, PyObject *arguments) {
  PyObject *callable = nullptr, *operands = nullptr;
  if (!PyArg_ParseTuple(arguments, "O!O", &PyCFunction_Type, &callable,
                        &operands))
    return nullptr;
  const auto *launcher = unwrap<Launcher>(PyCFunction_GetSelf(callable));
  if (!launcher)
    return nullptr;
  Call call(*launcher);
  if (!call.readArguments(operands) || !call.query())
    return nullptr;
  return PyLong_FromLongLong(call.getWorkspaceBytes());
}
