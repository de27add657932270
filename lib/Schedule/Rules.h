#ifndef QGEMM_LIB_SCHEDULE_RULES_H
#define QGEMM_LIB_SCHEDULE_RULES_H

#include "llvm/ADT/Twine.h"
#include "llvm/Support/Error.h"

namespace mlir::qgemm {

/// Collects the first rule that a schedule breaks.
class Rules {
public:
  void require(bool holds, const llvm::Twine &rule) {
    if (!holds && broken.empty())
      broken = rule.str();
  }
  llvm::Error takeError() const {
    return broken.empty() ? llvm::Error::success()
                          : llvm::createStringError(broken);
  }

private:
  std::string broken;
};

inline llvm::Error blameHint(llvm::StringRef hint, llvm::Error error) {
  return llvm::createStringError("the schedule '" + hint + "' is invalid: " +
                                 llvm::toString(std::move(error)));
}

} // namespace mlir::qgemm

#endif // QGEMM_LIB_SCHEDULE_RULES_H
