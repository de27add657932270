#ifndef QGEMM_LIB_SCHEDULE_RULES_H
#define QGEMM_LIB_SCHEDULE_RULES_H

#include "qgemm/Schedule/Select.h"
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

/// `columns` is the width that one thread or warp has to itself.
inline void requireFit(Rules &rules, const Schedule &s, const Work &work,
                       int64_t columns) {
  rules.require(work.isGated == (s.gating != Gating::None),
                work.isGated ? "gating must not be none for two products"
                             : "gating is for a kernel with two products");
  rules.require(columns % work.granule == 0,
                "the epilogue needs the columns of a thread or warp to be a "
                "multiple of " +
                    llvm::Twine(work.granule));
}

inline llvm::Error blameHint(llvm::StringRef hint, llvm::Error error) {
  return llvm::createStringError("the schedule '" + hint + "' is invalid: " +
                                 llvm::toString(std::move(error)));
}

} // namespace mlir::qgemm

#endif // QGEMM_LIB_SCHEDULE_RULES_H
