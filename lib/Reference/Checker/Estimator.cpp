#include "Estimator.h"

#include "../Interpreter/Messages.h"
#include "../Interpreter/Ops.h"
#include "../Interpreter/Rows.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

const Estimate *Estimator::find(Value matrix) const {
  auto found = estimates.find(getOrigin(matrix));
  return found == estimates.end() ? nullptr : &found->second;
}

Bounds Estimator::getBounds(Value matrix, Confidence confidence,
                            Encoding encoding) const {
  const Estimate *estimate = find(matrix);
  return estimate ? estimate->bounds[confidence]
                  : Bounds::exactly(evaluator.get(matrix), encoding);
}

OperandBounds Estimator::getBounds(const Operand &operand,
                                   Confidence confidence) const {
  OperandBounds bounds{getBounds(operand.data, confidence, operand.encoding)};
  for (const Grid &level : operand.scales)
    bounds.scales.push_back(
        getBounds(level.values, confidence, level.encoding));
  return bounds;
}

Uncertain Estimator::getUncertain(const Operand &operand) const {
  Uncertain uncertain{evaluator.get(operand),
                      {getBounds(operand, kSure), getBounds(operand, kLikely)}};
  if (auto source = getOrigin(operand.data).getDefiningOp<DequantizeOp>();
      source && operand.isPlain() && operand.getElementType().isF32())
    uncertain.folded = getElement(source.getData());
  return uncertain;
}

Interval Estimator::getGlobal(FindScaleOp op, Confidence confidence) const {
  return op.getGlobal() ? getBounds(op.getGlobal(), confidence).get(0, 0)
                        : Interval::of(1);
}

static SmallVector<Operand, 2> getClauses(Operation *op) {
  if (auto product = dyn_cast<MatmulOp>(op))
    return {product.getLhsOperand(), product.getRhsOperand()};
  if (auto quantize = dyn_cast<QuantizeOp>(op))
    return {quantize.getQuantized()};
  if (auto dequantize = dyn_cast<DequantizeOp>(op))
    return {dequantize.getQuantized()};
  return {};
}

/// Whether `op` gives back just what a pack was given.
static bool undoesPack(Operation *op, const Evaluator &evaluator) {
  auto unpack = dyn_cast<UnpackOp>(op);
  auto pack =
      unpack ? getOrigin(unpack.getStorage()).getDefiningOp<PackOp>() : nullptr;
  auto getLayout = [&](auto typed) {
    return LayoutAttr::get(op->getContext(), typed.getStorageLayout());
  };
  return pack && getLayout(pack) == getLayout(unpack) &&
         pack.getInput().getType().getElementType() ==
             unpack.getType().getElementType() &&
         evaluator.getShape(pack.getInput()) == evaluator.getShape(unpack);
}

llvm::Error Estimator::checkReads(Operation *op) const {
  auto refuse = [&](Value value, StringRef how) {
    return fail("cannot check {0}: it reads {1} {2}, and targets may compute "
                "that differently; return that tensor too, and each step is "
                "checked from the target's own values",
                describe(op), describe(value), how);
  };
  for (Value value : evaluator.getReads(op)) {
    if (value.getDefiningOp<tensor::EmptyOp>())
      return fail("cannot check {0}: it reads {1}, whose elements are "
                  "undefined; use tensor.splat or linalg.fill",
                  describe(op), describe(value));
    if (!find(value) || undoesPack(op, evaluator))
      continue;
    if (value.getDefiningOp<PackOp>())
      return refuse(value, "other than as it was packed");
    if (auto unpack = dyn_cast<UnpackOp>(op);
        unpack && unpack.getType().getElementType() !=
                      unpack.getStorage().getType().getElementType())
      return refuse(value, "as another type");
  }
  for (const Operand &operand : getClauses(op)) {
    if (operand.zeros && find(operand.zeros->values))
      return refuse(operand.zeros->values, "as zero points");
    for (const Grid &level : operand.scales)
      if (const Estimate *scales = find(level.values);
          scales && scales->encoding != level.encoding)
        return refuse(level.values, "in another encoding");
    SmallVector<Value> parts = operand.getGrids();
    parts.push_back(operand.data);
    for (Value part : parts)
      if (!operand.isScaledData() && find(part))
        return refuse(part, "beside high bits, a table or minimums");
    const Estimate *data = find(operand.data);
    if (data && data->encoding != operand.encoding)
      return refuse(operand.data, "in another encoding");
  }
  auto largest = dyn_cast<TopKOp>(op);
  return largest ? checkOrder(largest) : llvm::Error::success();
}

bool Estimator::isExact(Operation *op) const {
  if (auto largest = dyn_cast<TopKOp>(op))
    return !largest.getValues() || !find(largest.getValues());
  if (sumsRows(op))
    return false;
  if (llvm::any_of(evaluator.getReads(op),
                   [&](Value value) { return find(value); }))
    return false;
  if (const Expression *expression = evaluator.findExpression(op))
    return expression->isExact();
  auto product = dyn_cast<MatmulOp>(op);
  return !product || evaluator.findSummation(op) ||
         followsIntegerFormula(evaluator.get(product.getLhsOperand()),
                               evaluator.get(product.getRhsOperand()));
}

void Estimator::bound(Operation *op, Confidence confidence,
                      const Bounds &result) const {
  if (const Expression *expression = evaluator.findExpression(op)) {
    SmallVector<Bounds, 2> inputs;
    for (const auto &[source, window] : expression->inputs)
      inputs.push_back(
          getBounds(source, confidence).through(window, result.getShape()));
    boundElementwise(*expression, inputs, result);
  } else if (worksOnRows(op)) {
    boundRows(op, confidence, result);
  } else if (auto scaling = dyn_cast<FindScaleOp>(op)) {
    boundFindScale(scaling, getBounds(scaling.getInput(), confidence),
                   getGlobal(scaling, confidence), result);
  } else if (auto quantize = dyn_cast<QuantizeOp>(op)) {
    Operand operand = quantize.getQuantized();
    operand.data = quantize.getInput();
    boundQuantize(quantize, getBounds(operand, confidence),
                  evaluator.get(operand).clause, result);
  } else if (auto dequantize = dyn_cast<DequantizeOp>(op)) {
    Operand operand = dequantize.getQuantized();
    boundDequantize(getBounds(operand, confidence),
                    evaluator.get(operand).clause, getElement(dequantize),
                    result);
  } else {
    auto unpack = cast<UnpackOp>(op);
    result.unpackFrom(unpack.getStorageLayout(),
                      getBounds(unpack.getStorage(), confidence));
  }
}

llvm::Error Estimator::estimate(Operation *op, Estimate &result) {
  Value value = op->getResult(0);
  Point shape = evaluator.getShape(value);
  const Access *view = evaluator.findView(op);
  if (view || isa<UnpackOp, PackOp>(op))
    result = *find(op->getOperand(0));
  if (view) {
    for (Bounds &bounds : result.bounds)
      bounds = bounds.through(view->window, shape);
    return llvm::Error::success();
  }
  if (isa<PackOp>(op) || undoesPack(op, evaluator))
    return llvm::Error::success();

  for (Bounds &bounds : result.bounds)
    if (llvm::Error error = Bounds::allocate(shape).moveInto(bounds))
      return error;
  if (auto product = dyn_cast<MatmulOp>(op)) {
    llvm::Expected<Matrix> ideal = Matrix::allocate(getElement(value), shape);
    if (!ideal)
      return ideal.takeError();
    evaluator.set(value, *ideal);
    Value dest = product.getDest();
    double decodingError = 0;
    if (op->hasAttr(QGemmDialect::kInexactDecodeAttr))
      decodingError =
          product.getLhsOperand().getElementType().isF16() ? 0x1p-11 : 0x1p-8;
    // A step of 128 is eight instructions, each of which may round to f16.
    if (op->hasAttr(QGemmDialect::kF16SumsAttr) &&
        fp8Sums == Fp8Sums::OnTensorCores)
      decodingError += 8 * 0x1p-11;
    return estimateMatmul(
        getUncertain(product.getLhsOperand()),
        getUncertain(product.getRhsOperand()),
        {{evaluator.get(dest)},
         {{{getBounds(dest, kSure)}, {getBounds(dest, kLikely)}}}},
        fp8Sums, decodingError, *ideal, result);
  }
  if (auto quantize = dyn_cast<QuantizeOp>(op))
    result.encoding = quantize.getQuantized().encoding;
  if (isa<GatherOp>(op))
    result.encoding = find(op->getOperand(0))->encoding;
  for (Confidence confidence : {kSure, kLikely})
    bound(op, confidence, result.bounds[confidence]);
  return llvm::Error::success();
}

llvm::Error Estimator::evaluate(Operation *op) {
  if (llvm::Error error = checkReads(op))
    return error;
  if (op->hasTrait<OpTrait::IsTerminator>() || isExact(op))
    return evaluator.evaluate(op);
  // A product's estimate finds its value on the way.
  if (!isa<MatmulOp>(op))
    if (llvm::Error error = evaluator.evaluate(op))
      return error;
  Estimate result;
  if (llvm::Error error = estimate(op, result))
    return fail("{0}: {1}", describe(op), toString(std::move(error)));
  estimates.try_emplace(op->getResult(0), std::move(result));
  return llvm::Error::success();
}

void Estimator::releaseAfter(Operation *op) {
  for (Value value : evaluator.releaseAfter(op))
    estimates.erase(value);
}

void Estimator::sharpen(Value matrix, const Matrix &found) const {
  auto op = matrix.getDefiningOp<FindScaleOp>();
  if (!op)
    return;
  Interval global = getGlobal(op, kSure);
  if (global.isSingle() && global.hasNumbers())
    excludeSkippedScales(op, getBounds(op.getInput(), kSure),
                         static_cast<float>(global.low), found,
                         evaluator.get(matrix), getBounds(matrix, kSure));
}

void Estimator::adopt(Value matrix, const Matrix &found) {
  estimates.erase(matrix);
  evaluator.set(matrix, found);
}
