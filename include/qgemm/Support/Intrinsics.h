// Calls of LLVM intrinsics and inline assembly, and the values that they take.

#ifndef QGEMM_SUPPORT_INTRINSICS_H
#define QGEMM_SUPPORT_INTRINSICS_H

#include "qgemm/Support/Emitter.h"

namespace mlir::qgemm {

/// `result` may be null in all of these.
Value callIntrinsic(Emitter &b, const Twine &name, Type result,
                    ValueRange operands);
/// Applies a scalar intrinsic to each element.
Value callOnEach(Emitter &b, StringRef intrinsic, Value vector);
/// Assembly that keeps its place among other side effects.
Value emitAsm(Emitter &b, const Twine &text, StringRef constraints, Type result,
              ValueRange operands);
Value emitPureAsm(Emitter &b, const Twine &text, StringRef constraints,
                  Type result, ValueRange operands);

SmallVector<Value> getElements(Emitter &b, Value vector);
Value fromElements(Emitter &b, ValueRange elements);

/// Instructions with many registers take and return them as a struct.
Type getStructType(Type vector);
Value vectorToStruct(Emitter &b, Value vector);
Value structToVector(Emitter &b, Value aggregate);

/// Stack memory for one `type`, at the start of the function or kernel.
Value allocateLocal(Emitter &b, Type type, int64_t alignment = 0);

} // namespace mlir::qgemm

#endif // QGEMM_SUPPORT_INTRINSICS_H
