// Native work that runs without the GIL, and the process's exit during it.

#ifndef QGEMM_PYTHON_GIL_H
#define QGEMM_PYTHON_GIL_H

#include <Python.h>

#include <atomic>

namespace qgemm::python {

/// The threads that are in `withoutGil`. A thread leaves the count before it
/// asks for the GIL, since Python ends one that asks while it is finalizing.
inline std::atomic<int> threadsWithoutGil = 0;

/// Runs `work` while other Python threads run too.
template <typename Work>
auto withoutGil(Work work) {
  ++threadsWithoutGil;
  PyThreadState *state = PyEval_SaveThread();
  auto result = work();
  --threadsWithoutGil;
  PyEval_RestoreThread(state);
  return result;
}

/// From inside `withoutGil`, runs `work` with the GIL held again.
template <typename Work>
auto withGil(Work work) {
  --threadsWithoutGil;
  PyGILState_STATE state = PyGILState_Ensure();
  auto result = work();
  ++threadsWithoutGil;
  PyGILState_Release(state);
  return result;
}

/// Makes Python's finalization wait for the daemon threads that are in
/// `withoutGil`. Otherwise LLVM's globals would be destroyed under them.
void waitForThreadsAtExit();

} // namespace qgemm::python

#endif // QGEMM_PYTHON_GIL_H
