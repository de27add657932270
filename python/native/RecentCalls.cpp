#include "RecentCalls.h"

#include "View.h"

#include <utility>

using namespace qgemm::python;

namespace {

constexpr int kSlotBits = 10;

/// The dtypes of the first argument and of `out`, and then the key's items.
using Identity = std::array<PyObject *, 12>;

struct Entry {
  Identity identity{};
  /// These keep what the identity points at alive, so no address is reused.
  Object key, firstDtype, outDtype;
  Object launcher;
};

/// The GIL guards it. It is never destroyed, since Python is gone by then.
auto &getEntries() {
  static auto *entries = new std::array<Entry, 1 << kSlotBits>;
  return *entries;
}

Entry &findSlot(const Identity &identity) {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  uint64_t hash = 0;
  for (PyObject *item : identity)
    hash = 3 * hash + reinterpret_cast<uintptr_t>(item);
  return getEntries()[hash * kGoldenRatio >> (64 - kSlotBits)];
}

/// Nothing unless the arrays are NumPy's own.
std::optional<Identity> identify(PyObject *key, PyObject *first,
                                 PyObject *out) {
  Identity identity = {getPlainNumpyDtype(first),
                       out == Py_None ? out : getPlainNumpyDtype(out)};
  Py_ssize_t size = PyTuple_Size(key);
  if (!identity[0] || !identity[1] || size + 2 > std::ssize(identity))
    return std::nullopt;
  for (Py_ssize_t index = 0; index < size; ++index)
    identity[index + 2] = PyTuple_GetItem(key, index);
  return identity;
}

bool checkArguments(PyObject *const *arguments, Py_ssize_t count) {
  return (count == 4 && PyTuple_CheckExact(arguments[0])) ||
         fail("a recent call takes a tuple and three more arguments");
}

} // namespace

PyObject *qgemm::python::rememberCall(PyObject *, PyObject *const *arguments,
                                      Py_ssize_t count) {
  if (!checkArguments(arguments, count))
    return nullptr;
  if (auto identity = identify(arguments[0], arguments[1], arguments[2])) {
    // Releasing an entry can run Python, so the table must be whole by then.
    Entry entry{*identity, share(arguments[0]), share((*identity)[0]),
                share((*identity)[1]), share(arguments[3])};
    std::swap(entry, findSlot(*identity));
  }
  return Py_NewRef(Py_None);
}

PyObject *qgemm::python::repeatCall(PyObject *, PyObject *const *arguments,
                                    Py_ssize_t count) {
  if (!checkArguments(arguments, count))
    return nullptr;
  auto identity = identify(arguments[0], arguments[1], arguments[2]);
  const Entry *entry = identity ? &findSlot(*identity) : nullptr;
  if (!entry || entry->identity != *identity)
    return Py_NewRef(Py_None);
  // Another thread may replace the entry during the call.
  Object launcher = share(entry->launcher.get());
  Py_ssize_t others = PyTuple_Size(arguments[3]);
  Object all(others < 0 ? nullptr : PyTuple_New(others + 1));
  if (!all)
    return nullptr;
  PyTuple_SetItem(all.get(), 0, Py_NewRef(arguments[1]));
  for (Py_ssize_t index = 0; index < others; ++index)
    PyTuple_SetItem(all.get(), index + 1,
                    Py_NewRef(PyTuple_GetItem(arguments[3], index)));
  return invoke(launcher, all.get(), arguments[2]).release();
}

PyObject *qgemm::python::forgetCalls(PyObject *, PyObject *) {
  for (Entry &slot : getEntries()) {
    Entry entry;
    std::swap(entry, slot);
  }
  return Py_NewRef(Py_None);
}
