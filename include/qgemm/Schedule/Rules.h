// Helpers with which back ends check a schedule.

#ifndef QGEMM_SCHEDULE_RULES_H
#define QGEMM_SCHEDULE_RULES_H

#include "qgemm/Schedule/Schedule.h"
#include "qgemm/Schedule/Workload.h"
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

inline void requireFit(Rules &rules, const Schedule &s, const Workload &work) {
  rules.require(work.isGated == (s.gating != Gating::None),
                work.isGated ? "gating must not be none for two products"
                             : "gating is for a kernel with two products");
  int64_t granule = std::max<int64_t>(work.block, work.packs ? 8 : 1);
  rules.require(s.tile[kColumn] % granule == 0,
                "the epilogue needs the tile's columns to be a multiple of " +
                    llvm::Twine(granule));
}

inline llvm::Error blameHint(llvm::StringRef hint, llvm::Error error) {
  return llvm::createStringError("the schedule '" + hint + "' is invalid: " +
                                 llvm::toString(std::move(error)));
}

} // namespace mlir::qgemm

#endif // QGEMM_SCHEDULE_RULES_H
