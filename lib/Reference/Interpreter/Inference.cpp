// The rules on the sizes of each op.

#include "Shapes.h"

#include "Graph.h"
#include "Messages.h"
#include "Ops.h"
#include "Regions.h"
#include "Rows.h"
#include "Slice.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

namespace {
/// Keeps the first problem, and is not used for another op after one.
class Inference {
public:
  explicit Inference(Shapes &shapes) : shapes(shapes) {}

  llvm::Error run(Block &block);

private:
  template <typename... Arguments>
  void reject(const char *format, Arguments &&...arguments) {
    if (problem.empty())
      problem = llvm::formatv(format, std::forward<Arguments>(arguments)...);
  }
  void reject(llvm::Error error) {
    if (error)
      reject("{0}", toString(std::move(error)));
  }
  Point shapeOf(Value matrix) const { return shapes.matrices.at(matrix); }
  Point fillSizes(ShapedType type, ValueRange dynamicSizes) const;
  void define(Value matrix, Point shape) {
    reject(shapes.define(matrix, shape));
  }
  void expect(Value matrix, Point wanted, StringRef reason);
  void checkClause(const Operand &operand);

  void visit(Operation *op);
  void visitIndexArithmetic(Operation *op);
  void visitElementwise(Operation *op);
  void visit(tensor::ExtractSliceOp op);
  void visit(arith::ConstantOp op);
  void visit(tensor::DimOp op);
  void visit(linalg::FillOp op);
  void visit(MatmulOp op);
  void visit(FindScaleOp op);
  void visit(UnpackOp op);

  Shapes &shapes;
  std::string problem;
};
} // namespace

static Point countBlocks(BlockAttr block, Point shape, Point origin) {
  Point count = {1, 1};
  for (unsigned axis : {kRow, kColumn})
    if (!block.isWhole(axis))
      count[axis] = (shape[axis] + origin[axis] + block.getSize(axis) - 1) /
                    block.getSize(axis);
  return count;
}

static Point getStaticShape(Type type) {
  auto [rows, columns, layers] = getStaticExtents(type);
  return {rows, columns};
}

Point Inference::fillSizes(ShapedType type, ValueRange dynamicSizes) const {
  Point shape = getStaticShape(type);
  unsigned next = 0;
  for (int64_t &size : shape)
    if (ShapedType::isDynamic(size))
      size = shapes.scalars.at(dynamicSizes[next++]);
  return shape;
}

void Inference::expect(Value matrix, Point wanted, StringRef reason) {
  Point found = shapeOf(matrix);
  for (unsigned axis : {kRow, kColumn})
    if (found[axis] != wanted[axis])
      reject("the {0} of {1} is {2}, but must be {3}, {4}",
             describeSize(matrix, axis), describe(matrix), found[axis],
             wanted[axis], reason);
}

void Inference::checkClause(const Operand &operand) {
  auto check = [&](const Grid &grid, StringRef reason) {
    expect(grid.values,
           countBlocks(grid.block, shapeOf(operand.data), operand.origin),
           reason);
  };
  if (operand.zeros)
    check(*operand.zeros, "for one zero point per block (Q5)");
  for (const Grid &level : operand.scales)
    check(level, "for one scale per block (Q5)");
  for (const Grid &level : operand.minimums)
    check(level, "for one minimum per block (Q5)");
  if (operand.highBits)
    check(*operand.highBits, "for the high bits of each code (Q5)");
}

void Inference::visitIndexArithmetic(Operation *op) {
  if (!op->getResult(0).getType().isIndex()) {
    reject("{0} is only supported on index values", describe(op));
    return;
  }
  auto read = [&](unsigned index) {
    return APInt(64, shapes.scalars.at(op->getOperand(index)), true);
  };
  APInt lhs = read(0), rhs = read(1), result;
  bool overflows = false;
  if (isa<arith::AddIOp>(op)) {
    result = lhs.sadd_ov(rhs, overflows);
  } else if (isa<arith::SubIOp>(op)) {
    result = lhs.ssub_ov(rhs, overflows);
  } else if (isa<arith::MulIOp>(op)) {
    result = lhs.smul_ov(rhs, overflows);
  } else if (rhs.isZero()) {
    reject("{0} divides by zero", describe(op));
  } else if (isa<arith::DivSIOp>(op)) {
    result = lhs.sdiv_ov(rhs, overflows);
  } else if (isa<arith::DivUIOp>(op)) {
    result = lhs.udiv(rhs);
  } else if (isa<arith::CeilDivSIOp>(op)) {
    overflows = lhs.isMinSignedValue() && rhs.isAllOnes();
    result = llvm::APIntOps::RoundingSDiv(lhs, rhs, APInt::Rounding::UP);
  } else {
    result = llvm::APIntOps::RoundingUDiv(lhs, rhs, APInt::Rounding::UP);
  }
  if (overflows)
    reject("{0} overflows", describe(op));
  shapes.scalars[op->getResult(0)] = result.getSExtValue();
}

void Inference::visitElementwise(Operation *op) {
  llvm::Expected<Expression> expression = Expression::read(op);
  if (!expression) {
    reject(expression.takeError());
    return;
  }
  Point shape = shapeOf(expression->shapedLike);
  bool isEmpty = shape[kRow] == 0 || shape[kColumn] == 0;
  for (const auto &[source, window] : expression->inputs) {
    Point wanted = shapeOf(source);
    for (unsigned axis : {kRow, kColumn}) {
      // An index that is the constant 0 needs something to read.
      wanted[axis] = std::max<int64_t>(wanted[axis], isEmpty ? 0 : 1);
      for (unsigned loop : {kRow, kColumn})
        if (window.steps[loop][axis] != 0)
          wanted[axis] = shape[loop];
    }
    if (wanted != shapeOf(source))
      expect(source, wanted, "to match the result of " + describe(op));
  }
  define(op->getResult(0), shape);
  shapes.expressions[op] = std::move(*expression);
}

void Inference::visit(tensor::ExtractSliceOp op) {
  llvm::Expected<Slice> slice = readSlice(op, shapes);
  if (!slice) {
    reject(slice.takeError());
    return;
  }
  define(op, slice->shape);
  shapes.views[op] = {op.getSource(), slice->window};
}

void Inference::visit(arith::ConstantOp op) {
  Attribute value = op.getValue();
  if (!op.getType().isIndex())
    define(op, getStaticShape(op.getType()));
  if (auto splat = dyn_cast<SplatElementsAttr>(value))
    value = splat.getSplatValue<Attribute>();
  if (auto integer = dyn_cast<IntegerAttr>(value))
    shapes.scalars[op] =
        static_cast<int64_t>(integer.getValue().getZExtValue());
  else if (auto number = dyn_cast<FloatAttr>(value))
    shapes.scalars[op] =
        static_cast<int64_t>(number.getValue().bitcastToAPInt().getZExtValue());
  else
    reject("{0} must hold one repeated value; pass other data as an argument",
           describe(op.getOperation()));
}

void Inference::visit(tensor::DimOp op) {
  int64_t axis = shapes.scalars.at(op.getIndex());
  int64_t rank = getRank(op.getSource());
  if (axis >= 0 && axis < rank)
    shapes.scalars[op] =
        shapes.getExtents(op.getSource())[toMatrixAxis(axis, rank)];
  else
    reject("the axis of {0} is {1}, but must be under the rank, {2}",
           describe(op.getOperation()), axis, rank);
}

void Inference::visit(linalg::FillOp op) {
  if (op.value().getType() != getElementTypeOrSelf(op.output()))
    reject("the value of {0} is {1}, but must be {2}",
           describe(op.getOperation()), op.value().getType(),
           getElementTypeOrSelf(op.output()));
  define(op.getResult(0), shapeOf(op.output()));
  shapes.views[op] = {op.value()};
}

void Inference::visit(MatmulOp op) {
  Point lhs = shapeOf(op.getLhs()), rhs = shapeOf(op.getRhs());
  if (lhs[kColumn] != rhs[kColumn])
    expect(op.getRhs(), {rhs[kRow], lhs[kColumn]},
           "like that of " + describe(op.getLhs()) + " (M1)");
  checkClause(op.getLhsOperand());
  checkClause(op.getRhsOperand());
  expect(op.getDest(), {lhs[kRow], rhs[kRow]}, "to hold the product (M2)");
  define(op, shapeOf(op.getDest()));
  shapes.products.push_back({op, lhs[kRow], rhs[kRow], lhs[kColumn]});
}

void Inference::visit(FindScaleOp op) {
  if (Value global = op.getGlobal())
    expect(global, {1, 1}, "for a global scale (F5)");
  define(op, countBlocks(op.getBlock(), shapeOf(op.getInput()), {0, 0}));
}

void Inference::visit(UnpackOp op) {
  define(op, fillSizes(op.getType(), op.getSizes()));
  if (problem.empty())
    expect(op.getStorage(),
           getStorageShape(op.getStorageLayout(), shapeOf(op),
                           op.getType().getElementTypeBitWidth()),
           "to store the matrix under its layout (P4)");
}

void Inference::visit(Operation *op) {
  llvm::TypeSwitch<Operation *>(op)
      .Case<arith::ConstantOp, tensor::DimOp, tensor::ExtractSliceOp,
            linalg::FillOp, MatmulOp, FindScaleOp, UnpackOp>(
          [&](auto typed) { visit(typed); })
      .Case<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::DivSIOp,
            arith::DivUIOp, arith::CeilDivSIOp, arith::CeilDivUIOp>(
          [&](Operation *) { visitIndexArithmetic(op); })
      .Case<tensor::EmptyOp, tensor::SplatOp>([&](auto typed) {
        define(typed, fillSizes(typed.getType(), typed.getDynamicSizes()));
        if (isa<tensor::SplatOp>(op))
          shapes.views[op] = {op->getOperand(0)};
      })
      .Case([&](FusedOp fused) {
        for (Value result : fused.getResults())
          define(result, shapeOf(getOrigin(result)));
      })
      .Case(
          [&](tensor::CastOp cast) { define(cast, shapeOf(cast.getSource())); })
      .Case<QuantizeOp, DequantizeOp>([&](auto typed) {
        define(typed, shapeOf(op->getOperand(0)));
        checkClause(typed.getQuantized());
      })
      .Case([&](PackOp pack) {
        Value input = pack.getInput();
        define(pack, getStorageShape(
                         pack.getStorageLayout(), shapeOf(input),
                         getElementTypeOrSelf(input).getIntOrFloatBitWidth()));
      })
      .Case<GroupedOp, BatchOp>(
          [&](Operation *) { reject(inferRegion(op, shapes)); })
      .Case<func::ReturnOp, YieldOp>([](Operation *) {})
      .Default([&](Operation *) {
        if (worksOnRows(op))
          reject(inferRows(op, shapes));
        else if (Expression::isCandidate(op))
          visitElementwise(op);
        else
          reject("{0} is not an op that the reference can run", describe(op));
      });
}

llvm::Error Inference::run(Block &block) {
  for (Operation *op : listOps(block)) {
    int64_t highestRank = isa<GroupedOp>(op) ? 3 : 2;
    auto fits = [&](Type type) {
      return type.isIndex() || fitsMatrix(type, highestRank) ||
             Element::get(type);
    };
    for (Type type : op->getResultTypes())
      if (!fits(type))
        reject("{0} gives {1}, which the reference does not support",
               describe(op), type);
    for (Value operand : op->getOperands())
      if (!fits(operand.getType()) && !isa<tensor::DimOp, func::ReturnOp>(op))
        reject("{0} reads {1}, which the reference does not support",
               describe(op), operand.getType());
    if (problem.empty())
      visit(op);
  }
  return problem.empty() ? llvm::Error::success()
                         : llvm::createStringError(problem);
}

llvm::Error reference::inferOps(Block &block, Shapes &shapes) {
  return Inference(shapes).run(block);
}
