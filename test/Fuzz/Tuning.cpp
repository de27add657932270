// Tuning files. What parses prints as text that parses to the same.

#include "qgemm/Schedule/Tuning.h"
#include "Fuzz.h"
#include "qgemm/Schedule/Schedule.h"

using namespace mlir::qgemm;

static void fuzz(llvm::StringRef input) {
  std::optional<Tuning> tuning = expectedToOptional(parseTuning(input));
  if (!tuning)
    return;
  Tuning again = llvm::cantFail(parseTuning(printTuning(*tuning)));
  for (auto [entry, same] : llvm::zip_equal(*tuning, again)) {
    assert(entry.getKey() == same.getKey() && entry.schedule == same.schedule);
    if (!Schedule::isStale(entry.schedule))
      llvm::consumeError(Schedule().update(entry.schedule));
  }
}
