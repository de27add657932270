// Makes a qgemm.matmul of a contraction's two sides, and of the scales that are
// applied to its result.

#include "BuildProduct.h"
#include "Raise.h"
#include "Side.h"
#include "qgemm/Support/Limits.h"
#include "qgemm/Support/Reshapes.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::raising;

/// The largest integer up to which an f32 holds them all.
static constexpr int64_t kMaxExactSum = 1 << 24;

/// The reshape or the elementwise op that alone reads `value`.
static Operation *getSoleReader(Value value) {
  auto readers = llvm::filter_to_vector(value.getUsers(), [](Operation *user) {
    return !isa<tensor::DimOp>(user);
  });
  if (readers.size() != 1 || readers[0]->getNumResults() != 1 ||
      readers[0]->getBlock() != value.getParentBlock())
    return nullptr;
  if (isReshape(readers[0]))
    return readers[0]->getOperand(0) == value ? readers[0] : nullptr;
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

  bool hasOneRhs() const { return rhs.data && rhs.nearMiss.empty(); }
  bool isQuantized() const { return lhs.isQuantized || rhs.isQuantized; }

  void run(RewriterBase &rewriter) {
    if (!isQuantized() && lhs.nearMiss.empty() && rhs.nearMiss.empty())
      return;
    if (std::string reason = analyze(); !reason.empty()) {
      emitRemark(op->getLoc()) << "not raised, because " << reason;
      return;
    }
    if (!rhs.nearMiss.empty())
      emitRemark(op->getLoc())
          << "the rhs stays dequantized, because it " << rhs.nearMiss;
    if (!rhs.slowness.empty())
      emitRemark(op->getLoc()) << "raised, but the rhs " << rhs.slowness;
    replace(rewriter);
  }

private:
  /// Returns why the contraction cannot be raised, or nothing.
  std::string analyze() {
    if (!contraction.whyNotMatmul.empty())
      return contraction.whyNotMatmul.str();
    for (auto [name, side] : {std::pair("the rhs ", &rhs), {"the lhs ", &lhs}})
      if (!side->data || (!isQuantized() && !side->nearMiss.empty()))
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
    if (int64_t batch = contraction.sizes[kBatch];
        batch < 1 || batch > kMaxGroups)
      return "a batch of different weights must have a static size from 1 to " +
             std::to_string(kMaxGroups);
    for (const Place &term : contraction.scales)
      if (failed(addScales(factorize(term))))
        return "it multiplies by a third value that is not a scale";

    int64_t largestTerm = element.isInteger() ? getLargestTerm() : 0;
    int64_t depth = contraction.sizes[kK];
    bool fitsInI32 =
        ShapedType::isDynamic(depth) || largestTerm * depth <= INT32_MAX;
    if (element.isInteger(32) && !fitsInI32)
      return "its sum may wrap around";
    if (startsAtZero && fitsInI32)
      absorbTruncation();
    if (startsAtZero)
      absorbResultScales();
    if (getElementTypeOrSelf(result).isInteger() &&
        !llvm::all_of(result.getUses(), [](OpOperand &use) {
          return isa<tensor::DimOp>(use.getOwner()) ||
                 getConvertedArgument(use);
        })) {
      if (largestTerm == 0 || ShapedType::isDynamic(depth) || !fitsInI32)
        return "its sum is used as an integer, and may not fit in an i32";
      exactRun = kMaxExactSum / largestTerm;
      if (exactRun < depth && (lhs.hasZerosAlongK() || rhs.hasZerosAlongK()))
        return "its sum is used as an integer, and zero points vary along K";
      if (exactRun < depth)
        exactRun = llvm::bit_floor<uint64_t>(exactRun);
    }
    return rhs.floatZeros && !canSumBlocks()
               ? "floats for zero points need a plain lhs, and whole blocks "
                 "that no scale divides"
               : "";
  }

  /// The largest magnitude of one product of integers, or 0 if there is none.
  int64_t getLargestTerm() const {
    return lhs.getIntegerBound().value_or(0) *
           rhs.getIntegerBound().value_or(0);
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

  /// Moves `result` on over an op that only cuts an i64 to an i32.
  void absorbTruncation() {
    Operation *reader = getSoleReader(result);
    if (!reader || isReshape(reader) ||
        !getElementTypeOrSelf(reader->getResult(0)).isInteger(32))
      return;
    const Access &access = contraction.resultAccess;
    Value next = reader->getResult(0);
    Trail cut = follow({next, access}, true, Encoding::Signed, result);
    if (!cut.end.value.getDefiningOp<arith::TruncIOp>() ||
        !getElementTypeOrSelf(cut.end.value).isInteger(32))
      return;
    Form sum =
        follow(getOperand(cut.end, 0), true, Encoding::Signed, result).end;
    if (sum.value != result || !isSame(sum.access, access))
      return;
    steps.push_back(reader);
    result = next;
  }

  /// Moves `result` on over the ops that only scale or convert it, and over the
  /// reshapes before those.
  void absorbResultScales() {
    Value sum = result, next = result;
    Side bareLhs = lhs, bareRhs = rhs;
    std::optional<Access> access = contraction.resultAccess;
    DenseSet<Value> passed;
    SmallVector<Operation *> pending;
    while (Operation *reader = access ? getSoleReader(next) : nullptr) {
      passed.insert(std::exchange(next, reader->getResult(0)));
      pending.push_back(reader);
      if (isReshape(reader)) {
        access = crossReshape(reader, *access, /*toResult=*/true);
        continue;
      }
      Factors factors = factorize({next, *access}, sum);
      auto *own = llvm::find_if(factors, [&](const Factor &factor) {
        const Form &end = factor.values.end;
        return end.value == sum &&
               isSame(end.access, contraction.resultAccess) &&
               end.encoding == Encoding::Signed && !factor.divides &&
               !factor.zero;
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
      steps.append(std::exchange(pending, {}));
    }
  }

  /// How many of the contraction's dimensions each of the product's stands for.
  SmallVector<int64_t> getRanks() const {
    int64_t outer = contraction.batchRank + contraction.rowRank;
    int64_t columnRank = std::ssize(contraction.resultAccess) - outer;
    if (contraction.sizes[kBatch] == 1)
      return {outer, columnRank};
    return {contraction.batchRank, contraction.rowRank, columnRank};
  }

  Value buildProduct(Emitter &b, Type element) const {
    Operand left = lhs.build(b), right = rhs.build(b);
    Value dest = startsAtZero ? nullptr : regroup(b, init, getRanks());
    if (exactRun != 0)
      return buildIntegerMatmul(b, left, right, exactRun, element, dest);
    // The two terms of a product with float zero points nearly cancel.
    Type sumElement = rhs.floatZeros ? b.getF32Type() : element;
    if (dest)
      dest = convertElements(b, dest, sumElement);
    if (rhs.floatZeros)
      dest = rhs.buildZeroTerm(
          b, left, right,
          dest ? dest : makeZeros(b, sumElement, left.data, right.data));
    return convertElements(b, buildMatmul(b, left, right, sumElement, dest),
                           element);
  }

  /// The size of a value before `result` would keep the contraction alive.
  void resolveSizes(RewriterBase &rewriter) const {
    Value shaped = init;
    for (auto [i, step] : llvm::enumerate(steps)) {
      rewriter.replaceUsesWithIf(
          (i == 0 ? op : steps[i - 1])->getResult(0), shaped,
          [](OpOperand &use) { return isa<tensor::DimOp>(use.getOwner()); });
      if (Emitter b = emitBefore(rewriter, step); isReshape(step))
        shaped = reshapeLike(b, step, shaped);
    }
    if (shaped != init)
      eraseIfUnused(rewriter, shaped.getDefiningOp());
  }

  void replace(RewriterBase &rewriter) {
    Operation *last = result.getDefiningOp();
    Emitter b = emitBefore(rewriter, last);
    b.setLoc(op->getLoc());
    auto type = cast<RankedTensorType>(init.getType());
    Type element = getElementTypeOrSelf(result);
    bool becomesFloat = element.isInteger() && exactRun == 0;
    if (becomesFloat)
      element = b.getF32Type();
    SmallVector<OpFoldResult> sizes;
    if (llvm::any_of(getRanks(), [](int64_t rank) { return rank > 1; }))
      sizes = tensor::getMixedSizes(b, b.getLoc(), init);
    Value product = ungroup(b, buildProduct(b, element), type.clone(element),
                            getRanks(), sizes);
    for (Operation *step : llvm::make_filter_range(steps, isReshape))
      product = reshapeLike(b, step, product);

    resolveSizes(rewriter);
    if (becomesFloat)
      for (OpOperand &use : llvm::make_early_inc_range(result.getUses()))
        readAsFloat(rewriter, use, product);
    rewriter.replaceAllUsesWith(result, product);
    eraseIfUnused(rewriter, last);
  }

  static void readAsFloat(RewriterBase &rewriter, OpOperand &use, Value sum) {
    BlockArgument argument = getConvertedArgument(use);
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
  /// The ops from the contraction's result to that.
  SmallVector<Operation *> steps;
  Value init;
  bool startsAtZero;
  /// If the sum stays an integer: how much of K one matmul may cover.
  int64_t exactRun = 0;
};
} // namespace

void raising::raiseContraction(RewriterBase &rewriter,
                               const Contraction &contraction) {
  Raiser raiser(contraction);
  std::optional<Contraction> batched;
  if (!raiser.hasOneRhs())
    batched = Contraction::match(contraction.op, /*isBatched=*/true);
  if (batched && batched->batchRank != 0)
    if (Raiser other(*batched);
        other.isQuantized() && (other.hasOneRhs() || !raiser.isQuantized()))
      return other.run(rewriter);
  raiser.run(rewriter);
}
