// The module `qgemm._native`. `_native.pyi` documents its functions.

#include "Formats.h"
#include "Gil.h"
#include "Launcher.h"
#include "RecentCalls.h"
#include "Tuning.h"
#include "View.h"
#include "Xla.h"
#include "qgemm/Support/Limits.h"

#include <algorithm>

using namespace qgemm::python;
namespace bindings = mlir::qgemm::bindings;

static PyObject *describe(const bindings::Slot &slot) {
  return Py_BuildValue("(NNN)", makeString(slot.name), makeString(slot.element),
                       PyBool_FromLong(slot.isPacked ? 1 : 0));
}

static PyObject *compile(PyObject *, PyObject *arguments) {
  const char *source = nullptr, *entry = nullptr;
  const char *target = nullptr, *schedule = nullptr;
  Py_ssize_t length = 0;
  int device = 0;
  if (!PyArg_ParseTuple(arguments, "s#sssi", &source, &length, &entry, &target,
                        &schedule, &device))
    return nullptr;
  auto owned = std::make_unique<CompiledFunction>();
  CompiledFunction &function = *owned;
  if (bindings::Failure failure = withoutGil([&] {
        return bindings::compile({source, static_cast<size_t>(length)}, entry,
                                 target, schedule, device, function);
      }))
    return raise(*failure);
  Object capsule(wrap(std::move(owned)));
  if (!capsule)
    return nullptr;
  return Py_BuildValue("(ONNNN)", capsule.get(),
                       makeTuple(function.arguments, describe).release(),
                       makeTuple(function.results, describe).release(),
                       makeTuple(function.warnings, makeString).release(),
                       PyBool_FromLong(function.runsOnGpu ? 1 : 0));
}

static PyObject *explain(PyObject *, PyObject *capsule) {
  const auto *function = unwrap<CompiledFunction>(capsule);
  return function ? makeString(bindings::explain(function->getLatest()))
                  : nullptr;
}

static PyObject *findPackedStorage(PyObject *, PyObject *arguments) {
  const char *target = nullptr, *element = nullptr, *encoding = nullptr;
  int device = 0;
  Py_ssize_t rows = 0, columns = 0;
  if (!PyArg_ParseTuple(arguments, "sissnn", &target, &device, &element,
                        &encoding, &rows, &columns))
    return nullptr;
  bindings::PackedStorage storage;
  if (bindings::Failure failure = bindings::findPackedStorage(
          target, device, element, encoding, rows, columns, storage))
    return raise(*failure);
  if (storage.layout.empty())
    return Py_NewRef(Py_None);
  return Py_BuildValue("(ssn(nn))", storage.layout.c_str(),
                       storage.encoding.c_str(), storage.constantZero,
                       storage.rows, storage.rowBytes);
}

static PyObject *synchronize(PyObject *, PyObject *arguments) {
  int device = 0;
  if (!PyArg_ParseTuple(arguments, "i", &device))
    return nullptr;
  if (bindings::Failure failure =
          withoutGil([&] { return bindings::synchronize(device); }))
    return raise(*failure);
  return Py_NewRef(Py_None);
}

static PyObject *listTargets(PyObject *, PyObject *) {
  return makeTuple(withoutGil(bindings::listTargets), makeString).release();
}

static PyObject *isCudaUninitialized(PyObject *, PyObject *) {
  return PyBool_FromLong(bindings::isCudaUninitialized() ? 1 : 0);
}

static PyObject *setNumThreads(PyObject *, PyObject *arguments) {
  int count = 0;
  if (!PyArg_ParseTuple(arguments, "i", &count))
    return nullptr;
  qgemmSetNumThreads(count);
  return Py_NewRef(Py_None);
}

static PyObject *findArray(PyObject *, PyObject *argument) {
  if (!PyCapsule_CheckExact(argument))
    return Py_NewRef(argument);
  const View *view = unwrap<View>(argument);
  return view ? Py_NewRef(view->owner.get()) : nullptr;
}

static PyObject *isUsable(PyObject *, PyObject *capsule) {
  const View *view = unwrap<View>(capsule);
  return view ? PyBool_FromLong(view->isUsable() ? 1 : 0) : nullptr;
}

static PyObject *hasPaddedRows(PyObject *, PyObject *capsule) {
  const View *view = unwrap<View>(capsule);
  return view ? PyBool_FromLong(view->isUsable() && view->hasPaddedRows() ? 1
                                                                          : 0)
              : nullptr;
}

static PyObject *overlaps(PyObject *, PyObject *arguments) {
  PyObject *first = nullptr, *second = nullptr;
  if (!PyArg_ParseTuple(arguments, "OO", &first, &second))
    return nullptr;
  const View *view = unwrap<View>(first);
  const View *other = view ? unwrap<View>(second) : nullptr;
  return other ? PyBool_FromLong(view->overlaps(*other) ? 1 : 0) : nullptr;
}

static bool addLimits(PyObject *module) {
  using namespace mlir::qgemm;
  constexpr std::pair<const char *, int64_t> kLimits[] = {
      {"MAX_FILE_ENTRIES", kMaxFileEntries},
      {"MAX_FUNCTION_OPS", kMaxFunctionOps},
      {"MAX_GROUPS", kMaxGroups},
      {"MAX_HEADER_BYTES", kMaxHeaderBytes},
      {"MAX_PROBLEMS", kMaxProblems},
      {"MAX_SIZE", kMaxSize},
      {"MAX_STORED_RANK", kMaxStoredRank}};
  return std::ranges::all_of(kLimits, [&](const auto &limit) {
    return PyModule_AddIntConstant(module, limit.first, limit.second) == 0;
  });
}

// NOLINTNEXTLINE(readability-identifier-naming)
PyMODINIT_FUNC PyInit__native() {
  static PyMethodDef functions[] = {
      {"compile", compile, METH_VARARGS},
      {"explain", explain, METH_O},
      {"find_array", findArray, METH_O},
      {"find_packed_storage", findPackedStorage, METH_VARARGS},
      {"fingerprint_tensors", fingerprintTensors, METH_O},
      {"forget_calls", forgetCalls, METH_NOARGS},
      {"get_xla_handler", getXlaHandler, METH_O},
      {"has_padded_rows", hasPaddedRows, METH_O},
      {"is_cuda_uninitialized", isCudaUninitialized, METH_NOARGS},
      {"is_usable", isUsable, METH_O},
      {"list_targets", listTargets, METH_NOARGS},
      {"make_launcher", makeLauncher, METH_VARARGS},
      {"measure_workspace", measureWorkspace, METH_VARARGS},
      {"overlaps", overlaps, METH_VARARGS},
      {"query_shapes", queryShapes, METH_VARARGS},
      {"record_calls", recordCalls, METH_O},
      {"register_for_xla", registerForXla, METH_VARARGS},
      defineFastCall("remember_call", rememberCall),
      defineFastCall("repeat_call", repeatCall),
      {"replace", replace, METH_VARARGS},
      {"search", search, METH_VARARGS},
      {"set_num_threads", setNumThreads, METH_VARARGS},
      {"split_gguf", splitGguf, METH_VARARGS},
      {"synchronize", synchronize, METH_VARARGS},
      {"tune", tune, METH_VARARGS},
      {"view_address", viewAddress, METH_VARARGS},
      {"view_dlpack", viewDlpack, METH_O},
      {"view_numpy", viewNumpy, METH_O},
      {"view_torch", viewTorch, METH_O},
      {}};
  static PyModuleDef definition = {.m_base = PyModuleDef_HEAD_INIT,
                                   .m_name = "qgemm._native",
                                   .m_size = -1,
                                   .m_methods = functions};

  errorType = PyErr_NewExceptionWithDoc(
      "qgemm.Error", "Bad input, or a target or device that cannot do the job.",
      PyExc_ValueError, nullptr);
  Object module(errorType ? PyModule_Create(&definition) : nullptr);
  if (!module || PyModule_AddObjectRef(module.get(), "Error", errorType) < 0 ||
      PyModule_AddStringConstant(module.get(), "VERSION", QGEMM_VERSION) < 0 ||
      !addLimits(module.get()))
    return nullptr;
  waitForThreadsAtExit();
  return module.release();
}
