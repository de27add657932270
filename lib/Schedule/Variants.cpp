#include "qgemm/Schedule/Variants.h"
#include "llvm/ADT/STLExtras.h"

using namespace mlir;
using namespace mlir::qgemm;

const Schedule &qgemm::findSchedule(const Variants &variants, int64_t rows) {
  return llvm::find_if(
             variants,
             [&](const Variant &variant) { return variant.takes(rows); })
      ->schedule;
}

Variants qgemm::splice(const Variants &variants, const Variant &winner,
                       int64_t minRows) {
  Variants spliced;
  // Fewer rows must all be taken before they reach the winner.
  for (Variant variant : minRows > 1 ? variants : Variants()) {
    bool takesAll = variant.takes(minRows - 1);
    if (takesAll)
      variant.maxRows = minRows - 1;
    spliced.push_back(variant);
    if (takesAll && (winner.isConditional() || !variant.isConditional()))
      break;
  }
  spliced.push_back(winner);
  for (const Variant &variant : variants)
    if (variant.takes(winner.maxRows + 1) ||
        (winner.isConditional() && !variant.isConditional()))
      spliced.push_back(variant);
  return spliced;
}
