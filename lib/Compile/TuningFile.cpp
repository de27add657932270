#include "qgemm/Compile/TuningFile.h"

#include "qgemm/Compile/DiskCache.h"
#include "qgemm/Support/CheckLimits.h"
#include "qgemm/Support/Limits.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

using namespace mlir;
using namespace mlir::qgemm;
using llvm::createStringError;
using llvm::Error;
using llvm::errorCodeToError;
namespace fs = llvm::sys::fs;

static constexpr StringLiteral kNoFile = "/dev/null";

TuningFile::TuningFile()
    : path(llvm::sys::Process::GetEnv("QGEMM_TUNING_FILE").value_or("")),
      isNamed(!path.empty()) {
  if (std::string folder = getCacheFolder(); !isNamed)
    path = folder.empty() ? kNoFile.str() : folder + "/tuning.json";
}

llvm::Expected<Tuning> TuningFile::read() const {
  fs::file_status status;
  if (std::error_code code = fs::status(path, status))
    return errorCodeToError(code);
  if (!fs::is_regular_file(status))
    return createStringError("it is not a regular file");
  if (Error error = checkBytes(status.getSize(), kMaxTuningBytes))
    return error;
  auto file = llvm::MemoryBuffer::getFileAsStream(path);
  if (!file)
    return errorCodeToError(file.getError());
  return parseTuning((*file)->getBuffer());
}

Tuning TuningFile::findFor(Source &source, const Target &target) const {
  SmallVector<int64_t> depths;
  source.getFunction().walk([&](MatmulOp op) {
    depths.push_back(op.getRhs().getType().getDimSize(kColumn));
  });
  Tuning tuning;
  if (depths.empty() || path == kNoFile || (!isNamed && !fs::exists(path)))
    return tuning;
  if (Error error = read().moveInto(tuning))
    source.addWarning("ignoring the tuning file '" + path +
                      "': " + toString(std::move(error)));
  for (const TunedSchedule &entry : tuning)
    if (llvm::is_contained(depths, entry.k) &&
        !llvm::is_contained(
            llvm::map_range(getTargets(), std::mem_fn(&Target::name)),
            entry.target))
      source.addWarning("ignoring an entry of the tuning file '" + path +
                        "': '" + entry.target + "' is not a concrete target");
  // The entries are part of the cache's key, so most others are left out.
  llvm::erase_if(tuning, [&](const TunedSchedule &entry) {
    return entry.target != target.name || !llvm::is_contained(depths, entry.k);
  });
  return tuning;
}

Error TuningFile::refuse(Error cause) const {
  if (!cause)
    return cause;
  return createStringError("cannot add to the tuning file '" + path +
                           "': " + toString(std::move(cause)) +
                           "; QGEMM_TUNING_FILE can name another");
}

/// The file that a rename must replace, which is not a link to it.
static std::string resolve(const std::string &path) {
  SmallString<128> real;
  if (fs::real_path(path, real)) {
    real = path;
    (void)fs::make_absolute(real);
  }
  return std::string(real);
}

Error TuningFile::prepare() const {
  if (fs::exists(path))
    if (Error error = read().takeError())
      return refuse(std::move(error));
  std::string folder = llvm::sys::path::parent_path(resolve(path)).str();
  std::error_code code = fs::create_directories(
      folder, true, isNamed ? fs::all_all : fs::owner_all);
  if (!code && !fs::is_directory(folder))
    code = std::make_error_code(std::errc::not_a_directory);
  return refuse(errorCodeToError(
      code ? code : fs::access(folder, fs::AccessMode::Write)));
}

Error TuningFile::add(const TunedSchedule &winner) const {
  std::string real = resolve(path);
  // The file is about to be replaced, so the lock is on its folder. LLVM's own
  // locks take only files. Where this fails too, the last writer wins.
  int folder = open(llvm::sys::path::parent_path(real).str().c_str(),
                    O_RDONLY | O_CLOEXEC);
  llvm::scope_exit unlock([&] { close(folder); });
  flock(folder, LOCK_EX);

  Tuning tuning;
  if (fs::exists(path))
    if (Error error = read().moveInto(tuning))
      return refuse(std::move(error));
  llvm::erase_if(tuning, [&](const TunedSchedule &entry) {
    return entry.getKey() == winner.getKey();
  });
  tuning.push_back(winner);
  llvm::sort(tuning, [](const auto &lhs, const auto &rhs) {
    return lhs.getKey() < rhs.getKey();
  });
  return refuse(errorCodeToError(replaceFile(real, printTuning(tuning))));
}
