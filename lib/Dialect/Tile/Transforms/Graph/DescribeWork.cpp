#include "qgemm/Dialect/Tile/Transforms/DescribeWork.h"

#include "../Placement/Sources.h"
#include "KernelSize.h"
#include "qgemm/Dialect/Tile/Transforms/Batches.h"
#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

SmallVector<ViewOp> tile::getFullResults(KernelOp kernel) {
  SmallVector<ViewOp> views;
  for (auto result : kernel.getOps<MaterializeOp>()) {
    auto view = result.getView().getDefiningOp<ViewOp>();
    if (getDomain(result.getValue()) == result.getValue() &&
        view.getLayout().digits == Layout::rowMajor().digits)
      views.push_back(view);
  }
  return views;
}

/// The problems of a batch that share their lhs are as much work as one product
/// with all their columns.
static void describeAsOneProduct(ScaledDotOp dot, Workload &work) {
  unsigned problems = countProblems(dot.getRhs());
  if (problems == 0 || countProblems(dot.getLhs()) || work.isGated ||
      work.columns != getShape(dot.getRhs())[kRow])
    return;
  Emitter b(dot->getParentOp());
  int64_t total = 0, common = 0;
  for (unsigned problem : llvm::seq(problems)) {
    std::optional<int64_t> columns = getConstantIntValue(
        pick(b, getViewOf(dot.getRhs()).getRows(), problem));
    if (!columns)
      return;
    total += *columns;
    common = std::gcd(common, *columns);
  }
  work.columns = total;
  work.isGrouped = false;
  work.hasAlignedResults = llvm::all_of(work.resultBits, [&](uint64_t bits) {
    return common % (128 / llvm::bit_floor(bits)) == 0;
  });
}

static void addLayouts(Workload &work, const Operand &side) {
  for (Value tensor : side.getGrids())
    work.layouts[tensor] = getViewOf(tensor).getLayout();
  work.layouts[side.data] = getViewOf(side.data).getLayout();
}

/// The lhs is read as it is stored, or else computed from its sources.
static void describeLhs(ScaledDotOp dot, Workload &work) {
  if (dot.getLhs().getDefiningOp<AsTensorOp>()) {
    work.lhsLayout = getViewOf(dot.getLhs()).getLayout();
    return addLayouts(work, work.product.lhs);
  }
  work.lhsSources = findSources(dot.getLhs());
  for (const Grid &source : work.lhsSources)
    work.layouts[source.values] = getViewOf(source.values).getLayout();
  work.lhsOps = countOps(findDemands(dot.getLhs(), nullptr));
}

Workload tile::describeWork(KernelOp kernel) {
  SmallVector<Branch> branches = findBranches(getOutputs(kernel));
  Workload work{cast<ScaledDotOp>(branches.front().product).getProduct(),
                getShape(getDomain(getOutputs(kernel).front()))[kColumn],
                branches.size() > 1, getScaleBlock(kernel)};
  // A tile of a slice lies within a block of scales only if the slice is
  // aligned.
  int64_t &origin = work.product.rhs.origin[kRow];
  for (const Branch &branch : branches)
    origin =
        std::gcd(origin, branch.columns.step == 1 ? branch.columns.origin : 1);

  work.packs = llvm::any_of(getOutputs(kernel), [](Value output) {
    return getElementBits(output.getType()) < 8;
  });
  describeLhs(cast<ScaledDotOp>(branches.front().product), work);
  work.readsMatrix =
      llvm::any_of(kernel.getOps<AsTensorOp>(), [&](AsTensorOp input) {
        return !llvm::is_contained(getShape(input), 1) &&
               !work.layouts.contains(input) &&
               !llvm::all_of(input->getUsers(), llvm::IsaPred<ScaledDotOp>);
      });
  work.rhsLayout = getViewOf(work.product.rhs.data).getLayout();
  work.startsAtAnyRow = static_cast<bool>(kernel.getGroups());
  work.hasAlignedResults = ShapedType::isStatic(work.columns);
  for (ViewOp view : getFullResults(kernel)) {
    work.resultBits.push_back(view.getBits());
    work.hasAlignedResults &=
        work.columns % (128 / llvm::bit_floor(view.getBits())) == 0;
  }
  for (const Branch &branch : branches) {
    auto dot = cast<ScaledDotOp>(branch.product);
    work.slices.push_back(
        {dot.getProduct().rhs, branch.columns.origin, branch.columns.step});
    addLayouts(work, dot.getProduct().rhs);
    work.readsMatrix |= branch.columns == IndexMap() &&
                        dot.getDest().getDefiningOp<AsTensorOp>();
    work.isBatchInvariant |= dot->hasAttr(QGemmDialect::kBatchInvariantAttr);
  }
  auto allAllow = [&](StringRef name) {
    return llvm::all_of(branches, [&](const Branch &branch) {
      return branch.product->hasAttr(name);
    });
  };
  work.mayRoundDecoding = allAllow(QGemmDialect::kInexactDecodeAttr);
  work.product.rhs.hasBoundedScales =
      allAllow(QGemmDialect::kBoundedScalesAttr);
  work.mayAccumulateInF16 = allAllow(QGemmDialect::kF16SumsAttr);
  for (const Operand *side : {&work.product.lhs, &work.product.rhs})
    side->forEachGrid([&](StringRef, const Grid &grid) {
      if (!grid.values.getDefiningOp<AsTensorOp>())
        return;
      if (ViewOp view = getViewOf(grid.values);
          view.getBits() < 32 && view.getLayout().digits.back().axis == kColumn)
        work.scaleWordK = std::max<int64_t>(
            work.scaleWordK, grid.block.getColumns() * 32 / view.getBits());
    });
  if (auto rows =
          branches.front().product->getAttrOfType<DenseI64ArrayAttr>(kRowsAttr))
    std::tie(work.leastRows, work.mostRows) = std::pair(rows[0], rows[1]);
  work.isGrouped =
      kernel.getGroups() || countProblems(getOutputs(kernel).front());
  if (!kernel.getGroups())
    describeAsOneProduct(cast<ScaledDotOp>(branches.front().product), work);
  return work;
}
