// What an argument's elements mean to the function that uses them.

#ifndef QGEMM_LIB_RUNNER_ROLE_H
#define QGEMM_LIB_RUNNER_ROLE_H

#include "qgemm/Reference/Interpreter.h"
#include "qgemm/Runner/Common.h"

namespace mlir::qgemm::run {

struct Role {
  /// A later kind allows fewer values.
  enum Kind : uint8_t { Unknown, Data, Ternary, Scale };

  Kind kind;
  /// Once the argument is unpacked.
  Element element;
  /// The typical magnitude.
  double size = 1;
};

Role findRole(Value argument, ArrayRef<reference::ProductSize> products);

/// Looks through the ops that only rename or slice a tensor.
SmallVector<OpOperand *> getUses(Value matrix);

} // namespace mlir::qgemm::run

#endif // QGEMM_LIB_RUNNER_ROLE_H
