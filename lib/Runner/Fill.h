// Makes up the arguments that no file holds.

#ifndef QGEMM_LIB_RUNNER_FILL_H
#define QGEMM_LIB_RUNNER_FILL_H

#include "Role.h"

namespace mlir::qgemm::run {

/// Writes finite values that suit `role`. They depend on `seed` and `name`, but
/// not on the host or the other arguments.
void fill(const Matrix &matrix, const Role &role, StringRef name,
          uint64_t seed);

/// The same for a dense argument of a whole program, of any rank and type. Wide
/// integers may be indices, and get 0 or 1.
void fillTensor(const QGemmTensor &tensor, Value argument, StringRef name,
                uint64_t seed);

/// Writes the offsets or the counts of uneven groups. Some groups are empty,
/// and some rows are in none. Indices are spread evenly, and some are -1.
void fillBounds(const Matrix &bounds, reference::Room room, StringRef name,
                uint64_t seed);

} // namespace mlir::qgemm::run

#endif // QGEMM_LIB_RUNNER_FILL_H
