// What the passes that write host code share.

#ifndef QGEMM_DIALECT_TILE_TRANSFORMS_HOSTCODE_H
#define QGEMM_DIALECT_TILE_TRANSFORMS_HOSTCODE_H

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "qgemm/Dialect/Tile/IR/Tile.h"

namespace mlir::qgemm::tile {

/// Calls a function of Runtime.h, which it declares. `result` may be null.
Value callRuntime(Emitter &b, StringRef name, Type result, ValueRange operands);

/// Returns `status` from the function unless it is QGEMM_OK.
void exitOnError(Emitter &b, Value status);

/// The address of a constant C string.
Value getString(Emitter &b, StringRef text, unsigned alignment = 0);

/// A struct on the stack that holds `fields`.
Value storeStruct(Emitter &b, ValueRange fields);

/// The values that a kernel takes from the host, but for constants, which this
/// copies into it.
SmallVector<Value> findCaptures(KernelOp kernel);

/// An index as `integer`, or any other value as it is.
Value indexToInteger(Emitter &b, Value value, Type integer);

/// Moves a kernel's body to `b`, and replaces the captures and its task range.
void moveBody(Emitter &b, KernelOp kernel, ValueRange captures,
              ValueRange received, ValueRange taskRange);

/// Appends the kernel's entry to the module's kReportAttr.
void reportKernel(KernelOp kernel, StringRef name);

} // namespace mlir::qgemm::tile

#endif // QGEMM_DIALECT_TILE_TRANSFORMS_HOSTCODE_H
