// The reference interpreter, which defines what the public dialect means. It
// shares no arithmetic or addressing code with the lowerings.

#ifndef QGEMM_REFERENCE_INTERPRETER_H
#define QGEMM_REFERENCE_INTERPRETER_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "qgemm/Reference/Hopper.h"
#include "qgemm/Runtime/Runtime.h"
#include "llvm/Support/Error.h"

namespace mlir::qgemm::reference {

/// Runs `function` on host memory, as a compiled QGemmEntry would, queries
/// included. It needs no workspace. Several threads may call it at once.
llvm::Error interpret(func::FuncOp function, QGemmCall &call,
                      const HopperSums &hopperSums);

/// The sizes of one `qgemm.matmul`.
struct ProductSize {
  Operation *op;
  int64_t rows, columns, length;
};

/// Each product in the function, with arguments of these shapes. In a grouped
/// region it has the rows of all groups, if their bounds have data, or else all
/// the rows that they could have.
llvm::Expected<SmallVector<ProductSize>>
measureProducts(func::FuncOp function, const QGemmTensor *arguments);

/// What indices, or the offsets or the counts of groups, must fit in.
struct Room {
  int64_t rows = 0;
  bool isMasked = false;
  /// Whether they are indices, each of which is under `rows` or is -1.
  bool holdsIndices = false;
};

llvm::Expected<Room> findRoom(func::FuncOp function,
                              const QGemmTensor *arguments, Value bounds);

} // namespace mlir::qgemm::reference

#endif // QGEMM_REFERENCE_INTERPRETER_H
