// The file in which the tuner leaves its winners for later compilations.

#ifndef QGEMM_COMPILE_TUNINGFILE_H
#define QGEMM_COMPILE_TUNINGFILE_H

#include "qgemm/Compile/Source.h"
#include "qgemm/Schedule/Tuning.h"
#include "qgemm/Target/Target.h"

namespace mlir::qgemm {

class TuningFile {
public:
  /// $QGEMM_TUNING_FILE, or else `tuning.json` in the cache's folder.
  TuningFile();

  const std::string &getPath() const { return path; }

  /// The entries that may apply to the source's function. If the file is
  /// unusable there are none, and the source gets a warning.
  Tuning findFor(Source &source, const Target &target) const;

  /// Makes the file's folder, and fails if `add` would.
  llvm::Error prepare() const;
  /// Replaces any entry for the same calls, and keeps the others, even those
  /// that another process adds meanwhile.
  llvm::Error add(const TunedSchedule &winner) const;

private:
  llvm::Expected<Tuning> read() const;
  llvm::Error refuse(llvm::Error cause) const;

  std::string path;
  /// Whether the user named it, so that its absence is a mistake.
  bool isNamed;
};

} // namespace mlir::qgemm

#endif // QGEMM_COMPILE_TUNINGFILE_H
