#include "qgemm/Support/Files.h"

#include "mlir/Support/LLVM.h"
#include "qgemm/Support/CheckLimits.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/SmallVectorMemoryBuffer.h"

using namespace mlir;
using llvm::Error;
namespace fs = llvm::sys::fs;

/// A pipe or a device has no size to ask for, and may have no end.
static Error readUpTo(fs::file_t file, int64_t limit,
                      SmallVectorImpl<char> &bytes) {
  constexpr size_t kChunkBytes = 1 << 16;
  while (true) {
    size_t size = bytes.size();
    bytes.resize_for_overwrite(size + kChunkBytes);
    llvm::Expected<size_t> count =
        fs::readNativeFile(file, MutableArrayRef(bytes).drop_front(size));
    if (!count)
      return count.takeError();
    bytes.truncate(size + *count);
    if (Error error = qgemm::checkBytes(bytes.size(), limit);
        error || *count == 0)
      return error;
  }
}

static Error readFile(StringRef path, int64_t limit,
                      SmallVectorImpl<char> &bytes) {
  if (path == "-")
    return readUpTo(fs::getStdinHandle(), limit, bytes);
  llvm::Expected<fs::file_t> file = fs::openNativeFileForRead(path);
  if (!file)
    return file.takeError();
  llvm::scope_exit close([&] { (void)fs::closeFile(*file); });
  return readUpTo(*file, limit, bytes);
}

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
qgemm::readInput(StringRef path, int64_t limit) {
  SmallVector<char, 0> bytes;
  if (Error error = readFile(path, limit, bytes))
    return llvm::createStringError("cannot read '" + path +
                                   "': " + toString(std::move(error)));
  return std::make_unique<llvm::SmallVectorMemoryBuffer>(
      std::move(bytes), path == "-" ? "<stdin>" : path);
}

/// A stream that is destroyed with an error pending ends the process.
static Error writeChecked(llvm::raw_fd_ostream &stream,
                          function_ref<void(raw_ostream &)> write) {
  write(stream);
  stream.flush();
  std::error_code code = stream.error();
  stream.clear_error();
  return llvm::errorCodeToError(code);
}

static Error writeFile(StringRef path,
                       function_ref<void(raw_ostream &)> write) {
  // A rename would replace a pipe, a device or a link, and not write to it.
  if (path == "-" || (fs::exists(path) && !fs::is_regular_file(path))) {
    std::error_code code;
    llvm::raw_fd_ostream stream(path, code);
    return code ? llvm::errorCodeToError(code) : writeChecked(stream, write);
  }
  SmallString<128> linked;
  return llvm::writeToOutput(
      fs::real_path(path, linked) ? path : linked.str(),
      [&](raw_ostream &stream) {
        return writeChecked(static_cast<llvm::raw_fd_ostream &>(stream), write);
      });
}

Error qgemm::writeOutput(StringRef path,
                         function_ref<void(raw_ostream &)> write) {
  if (Error error = writeFile(path, write))
    return llvm::createStringError(
        "cannot write '" + path +
        "': " + errorToErrorCode(std::move(error)).message());
  return Error::success();
}
