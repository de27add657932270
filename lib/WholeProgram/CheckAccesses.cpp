// Sizes that disagree, an index out of range and a division by zero are
// undefined in upstream's ops. Here they come from a caller's arguments, so
// each gets a `cf.assert`, unless folding shows that it cannot happen.

#include "Passes.h"
#include "mlir/IR/Matchers.h"
#include "qgemm/Support/SourcePosition.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::qgemm::whole {
#define GEN_PASS_DEF_CHECKACCESSES
#include "Passes.h.inc"

namespace {

class Checker {
public:
  explicit Checker(Operation *op) : op(op), b(op) {}

  void run() {
    llvm::TypeSwitch<Operation *>(op)
        .Case<linalg::LinalgOp, tensor::CastOp, tensor::ConcatOp>(
            [&](auto typed) { check(typed); })
        .Case([&](tensor::ExtractOp own) {
          checkIndices(own.getTensor(), own.getIndices());
        })
        .Case([&](tensor::InsertOp own) {
          checkIndices(own.getDest(), own.getIndices());
        })
        .Case([&](tensor::ExtractSliceOp own) {
          checkSlice(own, own.getSource());
        })
        .Case(
            [&](tensor::InsertSliceOp own) { checkSlice(own, own.getDest()); })
        .Case([&](tensor::ExpandShapeOp own) {
          checkCount(own.getMixedOutputShape());
        })
        .Case([&](tensor::ReshapeOp own) { checkReshape(own); })
        .Case<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
              arith::CeilDivSIOp, arith::CeilDivUIOp, arith::FloorDivSIOp>(
            [&](Operation *) {
              if (Value divisor = op->getOperand(1);
                  divisor.getType().isIntOrIndex())
                require(b.bitXor(b.eq(divisor, 0), 1), "divides by zero");
            });
  }

private:
  void require(Value holds, StringRef fault) {
    if (matchPattern(holds, m_One()))
      return;
    // Bodies that say where they are could not share their code.
    std::string place =
        op->getParentOfType<linalg::LinalgOp>() ? "" : spellSourcePosition(op);
    b.make<cf::AssertOp>(holds,
                         (op->getName().getStringRef() +
                          (place.empty() ? "" : " at ") + place + " " + fault)
                             .str());
  }

  Value toValue(OpFoldResult size) {
    return isa<Value>(size) ? cast<Value>(size)
                            : b.index(*getConstantIntValue(size));
  }
  Value getSize(Value tensor, int64_t axis) {
    return b.createOrFold<tensor::DimOp>(tensor, axis);
  }
  static bool isRanked(Value value) {
    return isa<RankedTensorType>(value.getType());
  }
  Value isBelow(Value index, Value size) {
    return b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ult, index,
                                         size);
  }

  void check(linalg::LinalgOp loops) {
    if (!loops.hasPureTensorSemantics() || !loops.hasDynamicShape())
      return;
    SmallVector<OpFoldResult> last(loops.getNumLoops());
    SmallVector<Value> ranges(loops.getNumLoops());
    SmallVector<std::pair<AffineExpr, Value>> others;
    Value agree = b.boolean(true);
    for (OpOperand &operand : op->getOpOperands())
      for (auto [axis, index] : llvm::enumerate(
               loops.getMatchingIndexingMap(&operand).getResults())) {
        Value size = getSize(operand.get(), axis);
        auto loop = dyn_cast<AffineDimExpr>(index);
        if (!loop)
          others.emplace_back(index, size);
        else if (Value &range = ranges[loop.getPosition()])
          agree = b.bitAnd(agree, b.eq(size, range));
        else
          range = size;
      }
    Value isEmpty = b.boolean(false), fits = b.boolean(true);
    for (auto [range, index] : llvm::zip_equal(ranges, last)) {
      isEmpty = b.bitOr(isEmpty, b.eq(range, 0));
      index = b.sub(range, 1);
    }
    for (auto [index, size] : others)
      fits = b.bitAnd(fits,
                      isBelow(toValue(affine::makeComposedFoldedAffineApply(
                                  b, b.getLoc(),
                                  AffineMap::get(last.size(), 0, index), last)),
                              size));
    require(b.bitAnd(agree, b.bitOr(isEmpty, fits)),
            "has operands whose sizes disagree");
  }

  void check(tensor::CastOp cast) {
    if (!isRanked(cast.getSource()) || !isRanked(cast))
      return;
    for (auto [axis, size] : llvm::enumerate(cast.getType().getShape()))
      if (ShapedType::isStatic(size))
        require(b.eq(getSize(cast.getSource(), axis), size),
                "is given another size");
  }

  void check(tensor::ConcatOp concat) {
    for (Value input : concat.getInputs().drop_front())
      for (uint64_t axis : llvm::seq<uint64_t>(concat.getRank()))
        if (axis != concat.getDim())
          require(b.eq(getSize(input, axis), getSize(op->getOperand(0), axis)),
                  "has operands whose sizes disagree");
  }

  void checkIndices(Value tensor, ValueRange indices) {
    Value fits = b.boolean(true);
    for (auto [axis, index] : llvm::enumerate(indices))
      fits = b.bitAnd(fits, isBelow(index, getSize(tensor, axis)));
    require(fits, "has an index out of range");
  }

  void checkSlice(OffsetSizeAndStrideOpInterface slice, Value whole) {
    for (auto [axis, offset, size, stride] :
         llvm::enumerate(slice.getMixedOffsets(), slice.getMixedSizes(),
                         slice.getMixedStrides())) {
      Value first = toValue(offset), count = toValue(size),
            end = getSize(whole, axis);
      Value last = b.add(first, b.mul(b.sub(count, 1), toValue(stride)));
      Value fits = b.bitAnd(b.gt(count, 0),
                            b.bitAnd(isBelow(first, end), isBelow(last, end)));
      require(b.bitOr(b.eq(count, 0), fits), "reaches outside its tensor");
    }
  }

  void checkCount(ArrayRef<OpFoldResult> sizes) {
    Value count = b.index(1), held = count, fits = b.boolean(true);
    for (OpFoldResult size : sizes) {
      count = b.mul(count, toValue(size));
      fits = b.bitAnd(fits, b.gt(toValue(size), -1));
    }
    for (OpFoldResult size :
         tensor::getMixedSizes(b, b.getLoc(), op->getOperand(0)))
      held = b.mul(held, toValue(size));
    require(b.bitAnd(fits, b.eq(count, held)),
            "changes the number of elements");
  }

  void checkReshape(tensor::ReshapeOp reshape) {
    if (!isRanked(reshape.getSource()) || !isRanked(reshape))
      return;
    SmallVector<OpFoldResult> sizes;
    for (auto [axis, size] : llvm::enumerate(reshape.getType().getShape()))
      sizes.push_back(ShapedType::isStatic(size)
                          ? b.index(size)
                          : b.sext(b.createOrFold<tensor::ExtractOp>(
                                       reshape.getShape(), b.index(axis)),
                                   b.getIndexType()));
    checkCount(sizes);
  }

  Operation *op;
  Emitter b;
};

struct CheckAccesses : impl::CheckAccessesBase<CheckAccesses> {
  void runOnOperation() override {
    for (Operation *op : tile::collect<Operation *>(getOperation()))
      if (op->getNumResults() != 0)
        Checker(op).run();
  }
};

} // namespace
} // namespace mlir::qgemm::whole
