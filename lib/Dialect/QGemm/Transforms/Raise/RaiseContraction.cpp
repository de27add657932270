// Makes a qgemm.matmul of a contraction's two sides, and of the scales that are
// applied to its result.

#include "Raise.h"
#include "Side.h"
#include "qgemm/Support/Limits.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::raising;

/// The elementwise op that alone reads `value`, position by position.
static Operation *getSoleReader(Value value) {
  auto readers = llvm::filter_to_vector(value.getUsers(), [](Operation *user) {
    return !isa<tensor::DimOp>(user);
  });
  if (readers.size() != 1 || readers[0]->getNumResults() != 1 ||
      readers[0]->getBlock() != value.getParentBlock())
    return nullptr;
  auto type = dyn_cast<RankedTensorType>(readers[0]->getResult(0).getType());
  return type && type.getShape() == cast<ShapedType>(value.getType()).getShape()
             ? readers[0]
             : nullptr;
}

/// The scalar that a generic or a map gives its body for `use`, if it is only
/// converted to a float.
static BlockArgument getConvertedArgument(OpOperand &use) {
  if (!isa<linalg::GenericOp, linalg::MapOp>(use.getOwner()))
    return nullptr;
  auto user = cast<linalg::LinalgOp>(use.getOwner());
  if (!user.isDpsInput(&use))
    return nullptr;
  BlockArgument argument = user.getMatchingBlockArgument(&use);
  return llvm::all_of(argument.getUsers(),
                      [](Operation *op) {
                        return isa<arith::SIToFPOp>(op) &&
                               op->getResult(0).getType().isF32();
                      })
             ? argument
             : nullptr;
}

namespace {
class Raiser {
public:
  explicit Raiser(const Contraction &contraction)
      : contraction(contraction), op(contraction.op),
        lhs(contraction.lhs, contraction.getPlane(kM, kK)),
        rhs(contraction.rhs, contraction.getPlane(kN, kK)),
        result(op->getResult(0)), init(op.getDpsInits().front()),
        startsAtZero(follow({init, contraction.resultAccess}, true).constant ==
                     0.0) {}

  void run(RewriterBase &rewriter) {
    if (!lhs.isQuantized && !rhs.isQuantized && lhs.nearMiss.empty() &&
        rhs.nearMiss.empty())
      return;
    if (std::string reason = analyze(); !reason.empty()) {
      emitRemark(op->getLoc()) << "not raised, because " << reason;
      return;
    }
    if (!rhs.nearMiss.empty())
      emitRemark(op->getLoc())
          << "the rhs stays dequantized, because it " << rhs.nearMiss;
    replace(rewriter);
  }

private:
  /// Returns why the contraction cannot be raised, or nothing.
  std::string analyze() {
    if (!contraction.whyNotMatmul.empty())
      return contraction.whyNotMatmul.str();
    bool hasNarrowData = lhs.isQuantized || rhs.isQuantized;
    for (auto [name, side] : {std::pair("the rhs ", &rhs), {"the lhs ", &lhs}})
      if (!side->data || (!hasNarrowData && !side->nearMiss.empty()))
        return name +
               (side->nearMiss.empty()
                    ? "is not one matrix of f32, bf16, f16 or narrow data"
                    : side->nearMiss);
    Type element = getElementTypeOrSelf(result);
    if (!isWide(element) && !element.isInteger(32) && !element.isInteger(64))
      return "the sum is not kept in f32, bf16, f16, i32 or i64";
    if (llvm::any_of(contraction.sizes,
                     [](int64_t size) { return size > kMaxSize; }))
      return "M, N or K is over 2^30";
    for (const Place &term : contraction.scales)
      if (failed(addScales(factorize(term))))
        return "it multiplies by a third value that is not a scale";

    bool fitsInF32 = element.isInteger() && startsAtZero && isSumSmall();
    if (startsAtZero)
      absorbResultScales();
    if (getElementTypeOrSelf(result).isInteger() && !fitsInF32 &&
        !llvm::all_of(result.getUses(), [](OpOperand &use) {
          return isa<tensor::DimOp>(use.getOwner()) ||
                 getConvertedArgument(use);
        }))
      return "its sum is used as an integer, and may not fit in an f32";
    return rhs.floatZeros && !canSumBlocks()
               ? "floats for zero points need a plain lhs, and whole blocks "
                 "that no scale divides"
               : "";
  }

  bool isSumSmall() const {
    std::optional<int64_t> left = lhs.getIntegerBound();
    std::optional<int64_t> right = rhs.getIntegerBound();
    int64_t depth = contraction.sizes[kK];
    return left && right && ShapedType::isStatic(depth) &&
           *left * *right * depth <= (1 << 24);
  }

  bool canSumBlocks() const {
    int64_t length = rhs.floatZeros->block[kColumn];
    int64_t depth = contraction.sizes[kK];
    return !lhs.isQuantized && ShapedType::isStatic(depth) &&
           (length == 0 || depth % length == 0) && lhs.scalesSpan(length) &&
           rhs.scalesSpan(length);
  }

  /// Adds all of them, or none.
  LogicalResult addScales(const Factors &factors) {
    Side left = lhs, right = rhs;
    for (const Factor &factor : factors)
      if (failed(right.addScale(factor)) && failed(left.addScale(factor)))
        return failure();
    lhs = std::move(left);
    rhs = std::move(right);
    return success();
  }

  /// Moves `result` on over the ops that only scale or convert it.
  void absorbResultScales() {
    Value sum = result;
    Side bareLhs = lhs, bareRhs = rhs;
    DenseSet<Value> passed;
    while (Operation *reader = getSoleReader(result)) {
      passed.insert(result);
      Value next = reader->getResult(0);
      Factors factors = factorize({next, contraction.resultAccess}, sum);
      auto *own = llvm::find_if(factors, [&](const Factor &factor) {
        const Form &end = factor.values.end;
        return end.value == sum && end.access == contraction.resultAccess &&
               end.encoding == Encoding::Signed && !factor.divides;
      });
      if (own == factors.end() || !isWide(getElementTypeOrSelf(next)))
        return;
      factors.erase(own);
      // A single row could pass for its own scales.
      for (const Factor &factor : factors)
        for (const Form &form : factor.values.forms)
          if (passed.contains(form.value))
            return;
      Side left = std::exchange(lhs, bareLhs);
      Side right = std::exchange(rhs, bareRhs);
      if (failed(addScales(factors))) {
        lhs = std::move(left);
        rhs = std::move(right);
        return;
      }
      result = next;
    }
  }

  Value buildProduct(Emitter &b, Type element) const {
    Operand left = lhs.build(b), right = rhs.build(b);
    // The two terms of a product with float zero points nearly cancel.
    Type sumElement = rhs.floatZeros ? b.getF32Type() : element;
    Value dest =
        startsAtZero
            ? makeZeros(b, sumElement, left.data, right.data)
            : convertElements(b, toMatrix(b, init, contraction.rowRank),
                              sumElement);
    if (rhs.floatZeros)
      dest = rhs.buildZeroTerm(b, left, right, dest);
    return convertElements(b, b.make<MatmulOp>(left, right, dest), element);
  }

  void replace(RewriterBase &rewriter) {
    Operation *last = result.getDefiningOp();
    Emitter b = emitBefore(rewriter, last);
    b.setLoc(op->getLoc());
    auto type = cast<RankedTensorType>(result.getType());
    Type element = type.getElementType();
    Type real = element.isInteger() ? b.getF32Type() : element;
    SmallVector<OpFoldResult> sizes;
    if (type.getRank() != 2 || contraction.rowRank != 1)
      sizes = tensor::getMixedSizes(b, b.getLoc(), init);
    Value product = fromMatrix(b, buildProduct(b, real), type.clone(real),
                               contraction.rowRank, sizes);

    // The size of any earlier value would keep the contraction alive.
    for (Value step = op->getResult(0); step != result;
         step = getSoleReader(step)->getResult(0))
      rewriter.replaceUsesWithIf(step, init, [](OpOperand &use) {
        return isa<tensor::DimOp>(use.getOwner());
      });
    if (element.isInteger())
      for (OpOperand &use : llvm::make_early_inc_range(result.getUses()))
        readAsFloat(rewriter, use, product);
    if (!result.use_empty())
      rewriter.replaceAllUsesWith(result, convertElements(b, product, element));
    eraseIfUnused(rewriter, last);
  }

  static void readAsFloat(RewriterBase &rewriter, OpOperand &use, Value sum) {
    BlockArgument argument = getConvertedArgument(use);
    if (!argument && !isa<tensor::DimOp>(use.getOwner()))
      return;
    rewriter.modifyOpInPlace(use.getOwner(), [&] { use.set(sum); });
    if (!argument)
      return;
    argument.setType(getElementTypeOrSelf(sum));
    for (Operation *convert : llvm::to_vector(argument.getUsers()))
      rewriter.replaceOp(convert, argument);
  }

  const Contraction &contraction;
  linalg::LinalgOp op;
  Side lhs, rhs;
  /// The value that the matmul replaces.
  Value result;
  Value init;
  bool startsAtZero;
};
} // namespace

void raising::raiseContraction(RewriterBase &rewriter,
                               const Contraction &contraction) {
  Raiser(contraction).run(rewriter);
}
