// The parts of qgemm-decompose. Each `decompose` returns the op's new result.

#ifndef QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_DECOMPOSE_H
#define QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_DECOMPOSE_H

#include "qgemm/Numerics/Numerics.h"

namespace mlir::qgemm::decomposition {

/// Two index values: a shape, or a row and a column.
using Indices = std::array<Value, 2>;

Indices getSizes(Emitter &b, Value matrix);

/// An undefined matrix. `sizes` gives those that `type` leaves dynamic.
Value makeEmpty(Emitter &b, RankedTensorType type, Indices sizes);

/// A `linalg.generic` whose body gets a position, and the elements of `inputs`
/// there.
Value generate(Emitter &b, RankedTensorType type, Indices sizes,
               ValueRange inputs,
               function_ref<Value(Indices, ValueRange)> body);

/// The zero point and the scales of the element at `position`.
Scaling readScaling(Emitter &b, const Operand &operand, Indices position);

/// The operand's values, rounded to the elements of `type`.
Value dequantize(Emitter &b, const Operand &operand, RankedTensorType type);

/// Inserts before an op without regions what computes its result.
Value emitDecomposed(RewriterBase &rewriter, Operation *op);

Value decompose(Emitter &b, MatmulOp op);
Value decompose(Emitter &b, FindScaleOp op);
Value decompose(Emitter &b, UnpackOp op);
Value decompose(Emitter &b, PackOp op);
Value decompose(Emitter &b, HadamardOp op);
Value decompose(Emitter &b, TopKOp op);
Value decompose(Emitter &b, GatherOp op);
Value decompose(Emitter &b, GatherSumOp op);
SmallVector<Value> decompose(Emitter &b, RouteOp op);

} // namespace mlir::qgemm::decomposition

#endif // QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_DECOMPOSE_H
