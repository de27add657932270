// qgemm.matmul as a linalg.matmul of decoded operands.

#include "Decompose.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "qgemm/Dialect/QGemm/Transforms/Transforms.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::decomposition;

static RankedTensorType retype(Value matrix, Type element) {
  return cast<RankedTensorType>(withElement(matrix, element));
}

static Value multiply(Emitter &b, Value lhs, Value rhs, Value start) {
  return b
      .make<linalg::MatmulTransposeBOp>(start.getType(), ValueRange{lhs, rhs},
                                        start)
      .getResult(0);
}

static bool isIntegerWithRowScales(const Operand &operand) {
  return operand.getElementType().isInteger() && operand.isScaledData() &&
         !operand.zeros && llvm::all_of(operand.scales, [](const Grid &level) {
           return level.block.isWhole(kColumn);
         });
}

/// The operand's integers, without its scales.
static Value decode(Emitter &b, const Operand &operand) {
  Type i16 = b.getI16Type();
  return generate(b, retype(operand.data, i16), getSizes(b, operand.data),
                  operand.data, [&](Indices, ValueRange elements) {
                    return b.sub(
                        decodeIntegers(b, elements[0], operand.encoding, i16),
                        operand.constantZero);
                  });
}

static Value getRowScale(Emitter &b, const Operand &operand, Value row) {
  Scaling scaling = readScaling(b, operand, {row, b.index(0)});
  Value scale = Numerics(b).multiplyScales(scaling.scales);
  return scale ? scale : b.constant(b.getF32Type(), 1.0);
}

/// The bit-exact formula. A sum in i64 keeps it right for any K.
static Value multiplyIntegers(Emitter &b, MatmulOp op) {
  Operand lhs = op.getLhsOperand(), rhs = op.getRhsOperand();
  Value dest = op.getDest();
  Indices sizes = getSizes(b, dest);
  Value zeros =
      b.make<linalg::FillOp>(b.i64(0),
                             makeEmpty(b, retype(dest, b.getI64Type()), sizes))
          .getResult(0);
  Value left = decode(b, lhs), right = decode(b, rhs);
  return generate(
      b, op.getType(), sizes, {dest, multiply(b, left, right, zeros)},
      [&](Indices position, ValueRange elements) {
        Numerics numerics(b);
        Value lhsScale = getRowScale(b, lhs, position[kRow]);
        Value scale = b.mul(lhsScale, getRowScale(b, rhs, position[kColumn]));
        Value dot = b.make<arith::SIToFPOp>(b.getF32Type(), elements[1]);
        Value product = b.mul(dot, scale);
        return numerics.fromF32(b.add(numerics.toF32(elements[0]), product),
                                op.getType().getElementType());
      });
}

Value decomposition::decompose(Emitter &b, MatmulOp op) {
  Operand lhs = op.getLhsOperand(), rhs = op.getRhsOperand();
  if (isIntegerWithRowScales(lhs) && isIntegerWithRowScales(rhs))
    return multiplyIntegers(b, op);
  auto toF32 = [&](const Operand &operand) {
    return dequantize(b, operand, retype(operand.data, b.getF32Type()));
  };
  Value left = toF32(lhs), right = toF32(rhs);
  Value sum = multiply(b, left, right, toF32(getPlainOperand(op.getDest())));
  return dequantize(b, getPlainOperand(sum), op.getType());
}
