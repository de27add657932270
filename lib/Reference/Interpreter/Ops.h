// What each public op computes. Shapes have been checked, and `result` starts
// as zero codes.

#ifndef QGEMM_LIB_REFERENCE_INTERPRETER_OPS_H
#define QGEMM_LIB_REFERENCE_INTERPRETER_OPS_H

#include "Clause.h"
#include "Expression.h"
#include "qgemm/Reference/Hopper.h"

namespace mlir::qgemm::reference {

/// Whether every target must give the same bits for this product.
bool followsIntegerFormula(const Quantized &lhs, const Quantized &rhs);

void matmul(const Quantized &lhs, const Quantized &rhs, const Matrix &dest,
            const Matrix &result);

/// Both sides hold 8-bit floats, whose scales do not change within a step.
void matmulOnHopper(const Quantized &lhs, const Quantized &rhs,
                    const Summation &order, const Matrix &dest,
                    bool isDestConstant, const Matrix &result);

/// `global` is 1 if the op has none.
void findScale(FindScaleOp op, const Matrix &input, float global,
               const Matrix &result);

void quantize(QuantizeOp op, const Matrix &input, const Clause &clause,
              const Matrix &result);
void dequantize(const Quantized &input, const Matrix &result);

/// Each input has the result's shape.
void elementwise(const Expression &expression, ArrayRef<Matrix> inputs,
                 const Matrix &result);

/// The shape of the tensor that stores a matrix of `bits`-wide elements.
Point getStorageShape(const Layout &layout, Point shape, unsigned bits);
void unpack(const Layout &layout, const Matrix &storage, const Matrix &result);
void pack(const Layout &layout, const Matrix &input, const Matrix &result);

} // namespace mlir::qgemm::reference

#endif // QGEMM_LIB_REFERENCE_INTERPRETER_OPS_H
