#include "Contraction.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::raising;

using Loops = SmallVector<unsigned>;

static void collectTerms(Value value, SmallVectorImpl<Value> &terms) {
  Operation *op = value.getDefiningOp();
  Operation *widened = isa_and_present<arith::ExtFOp>(op)
                           ? op->getOperand(0).getDefiningOp<arith::MulFOp>()
                           : nullptr;
  op = widened ? widened : op;
  if (!isa_and_present<arith::MulFOp, arith::MulIOp>(op) ||
      !isInLoopBody(op->getResult(0)) || terms.size() > 8) {
    terms.push_back(value);
    return;
  }
  for (Value operand : op->getOperands())
    collectTerms(operand, terms);
}

/// The factors of what each step adds to the result.
static SmallVector<Value> findTerms(linalg::LinalgOp op) {
  Block *body = op.getBlock();
  Operation *add = body->getTerminator()->getOperand(0).getDefiningOp();
  Value total = body->getArguments().back();
  SmallVector<Value> terms;
  if (isa_and_present<arith::AddFOp, arith::AddIOp>(add) && total.hasOneUse() &&
      *total.user_begin() == add)
    collectTerms(add->getOperand(add->getOperand(0) == total ? 1 : 0), terms);
  return terms;
}

/// Whether `term` is computed from `source`, as the first operand at each step.
static bool startsFrom(Value term, Value source) {
  while (term != source && isInLoopBody(term) && term.getDefiningOp() &&
         term.getDefiningOp()->getNumOperands() > 0)
    term = term.getDefiningOp()->getOperand(0);
  return term == source;
}

/// The loops that index an operand by themselves, in its order.
static Loops getLoops(linalg::LinalgOp op, OpOperand *operand) {
  Loops loops;
  for (AffineExpr index : op.getMatchingIndexingMap(operand).getResults())
    if (auto loop = dyn_cast<AffineDimExpr>(index))
      if (!llvm::is_contained(loops, loop.getPosition()))
        loops.push_back(loop.getPosition());
  return loops;
}

/// How many of the result's dimensions are loops of `lhs`, if they all come
/// before the others.
static std::optional<int64_t> countRowDims(linalg::LinalgOp op, OpOperand *lhs,
                                           ArrayRef<int64_t> ranges) {
  Loops own = getLoops(op, lhs);
  int64_t count = 0;
  bool seenColumn = false;
  for (auto [dim, loop] :
       llvm::enumerate(getLoops(op, op.getDpsInitOperand(0)))) {
    bool isRow = llvm::is_contained(own, loop);
    if (isRow && seenColumn && ranges[loop] != 1)
      return std::nullopt;
    seenColumn |= !isRow && ranges[loop] != 1;
    if (isRow && !seenColumn)
      count = static_cast<int64_t>(dim) + 1;
  }
  return count;
}

/// Makes `loops` the digits of `axis`, and returns its size.
static std::optional<int64_t> assignDigits(unsigned axis,
                                           ArrayRef<unsigned> loops,
                                           ArrayRef<int64_t> ranges,
                                           Access &access) {
  Extent size;
  IndexDigit *top = nullptr;
  for (unsigned loop : llvm::reverse(loops)) {
    if (ranges[loop] == 1)
      continue;
    if (size.factor == 0 || size.factor > INT32_MAX || ranges[loop] > INT32_MAX)
      return std::nullopt;
    top = &access[loop].digits.emplace_back(
        IndexDigit{axis, size, Extent::of(ranges[loop])});
    size = size * top->radix;
  }
  if (top)
    top->radix = {0};
  return size.getSize();
}

std::optional<Contraction> Contraction::match(linalg::LinalgOp op,
                                              bool isBatched) {
  if (!op.hasPureTensorSemantics() || op->getNumResults() != 1 ||
      op.getNumReductionLoops() == 0)
    return std::nullopt;
  SmallVector<Value> terms = findTerms(op);
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  Loops reductions;
  op.getReductionDims(reductions);
  auto isReduction = [&](unsigned loop) {
    return llvm::is_contained(reductions, loop);
  };

  // The two sides are the first inputs that have every element along K.
  SmallVector<std::pair<OpOperand *, Value>> sides;
  for (OpOperand *input : op.getDpsInputOperands()) {
    auto *term = llvm::find_if(terms, [&](Value each) {
      return startsFrom(each, op.getMatchingBlockArgument(input));
    });
    if (sides.size() < 2 && term != terms.end() &&
        llvm::count_if(getLoops(op, input), isReduction) ==
            std::ssize(reductions)) {
      sides.emplace_back(input, *term);
      terms.erase(term);
    }
  }
  Loops outer = getLoops(op, op.getDpsInitOperand(0));
  if (sides.size() != 2 || outer.size() != op.getNumParallelLoops() ||
      std::ssize(outer) != op.getRank(op.getDpsInitOperand(0)) ||
      llvm::any_of(outer, isReduction))
    return std::nullopt;

  Contraction found{op};
  std::optional<int64_t> rowRank = countRowDims(op, sides[0].first, ranges);
  if (!rowRank) {
    std::swap(sides[0], sides[1]);
    rowRank = countRowDims(op, sides[0].first, ranges);
  }
  if (!rowRank)
    found.whyNotMatmul = "the result interleaves its rows and columns";
  found.rowRank = rowRank.value_or(0);
  while (isBatched && found.rowRank > 0 &&
         llvm::is_contained(getLoops(op, sides[1].first),
                            outer[found.batchRank])) {
    ++found.batchRank;
    --found.rowRank;
  }

  Access loops(ranges.size());
  Loops depth =
      llvm::filter_to_vector(getLoops(op, sides[1].first), isReduction);
  ArrayRef<unsigned> inner = ArrayRef(outer).drop_front(found.batchRank);
  std::array<ArrayRef<unsigned>, 4> byAxis = {
      inner.take_front(found.rowRank), inner.drop_front(found.rowRank), depth,
      ArrayRef(outer).take_front(found.batchRank)};
  for (unsigned axis : {kM, kN, kK, kBatch}) {
    std::optional<int64_t> size =
        assignDigits(axis, byAxis[axis], ranges, loops);
    if (!size) {
      found.whyNotMatmul = "an inner loop is empty, or over 2^31 long";
      loops.assign(ranges.size(), {});
    }
    found.sizes[axis] = size.value_or(1);
  }
  for (unsigned loop : outer)
    found.resultAccess.push_back(loops[loop]);
  found.lhs = {sides[0].second, loops};
  found.rhs = {sides[1].second, loops};
  for (Value term : terms)
    found.scales.push_back({term, isInLoopBody(term) ? loops : Access()});
  return found;
}
