// LLVM's CrashRecoveryContext jumps out in the same way, but it also takes over
// the signal handlers of the whole process.

#include "FatalErrors.h"

#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/raw_ostream.h"

#include <csetjmp>
#include <mutex>

static thread_local std::jmp_buf *escape = nullptr;
static thread_local std::string lastReason;

static void handleFatalError(void *, const char *reason, bool) {
  if (!escape) {
    llvm::errs() << "LLVM ERROR: " << reason << '\n';
    return;
  }
  lastReason = reason;
  std::longjmp(*escape, 1);
}

llvm::Error
mlir::qgemm::catchFatalErrors(llvm::function_ref<llvm::Error()> work) {
  static std::once_flag once;
  std::call_once(once, llvm::install_fatal_error_handler, handleFatalError,
                 nullptr);
  std::jmp_buf here;
  if (setjmp(here) != 0) {
    escape = nullptr;
    return llvm::createStringError("LLVM cannot generate this code: " +
                                   lastReason);
  }
  escape = &here;
  llvm::Error error = work();
  escape = nullptr;
  return error;
}
