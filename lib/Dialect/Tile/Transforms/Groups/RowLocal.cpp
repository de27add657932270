#include "RowLocal.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Dialect/Tile/Transforms/Rows.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

namespace {
/// How a value differs from one group to the next.
enum class Kind : uint8_t {
  Shared,
  /// An expert's tensor, in memory.
  Expert,
  /// Elementwise work on that, which its user's kernel must do.
  FromExpert,
  /// A matrix with a row for each of the group's.
  Rows,
  /// The storage of that, column by column.
  Columns,
  /// The number of the group's rows.
  Size
};

class Classifier {
public:
  LogicalResult run(GroupedOp grouped);

private:
  Kind of(Value value) const { return kinds.lookup(value); }
  void require(bool holds, StringRef reason) {
    if (!holds && problem.empty())
      problem = reason;
  }
  void requireStored(Value value);
  void requireSizes(Value result, ValueRange sizes, bool isByRows);
  Kind classifyClause(const Operand &operand);
  Kind classifyStorage(Value matrix, const Layout &layout);
  Kind classifyElementwise(Operation *op);
  Kind classify(Operation *op);

  DenseMap<Value, Kind> kinds;
  StringRef problem;
};
} // namespace

static constexpr StringLiteral kMixesRows =
    "it combines the group's rows with a tensor that is not cut the same way";
static constexpr StringLiteral kNeedsKernel =
    "it would need a kernel for each expert; pass the finished tensor in "
    "`experts`";

/// For what all rows of a group read from memory.
void Classifier::requireStored(Value value) {
  require(of(value) != Kind::FromExpert, kNeedsKernel);
  require(of(value) <= Kind::Expert, kMixesRows);
}

void Classifier::requireSizes(Value result, ValueRange sizes, bool isByRows) {
  auto type = cast<ShapedType>(result.getType());
  bool startsWithSize = type.getRank() == 2 && type.isDynamicDim(kRow) &&
                        !sizes.empty() && of(sizes.front()) == Kind::Size;
  require(startsWithSize == isByRows &&
              llvm::none_of(sizes.drop_front(startsWithSize),
                            [&](Value size) { return of(size) == Kind::Size; }),
          "the group's size may only be the row count of the group's matrices");
}

Kind Classifier::classifyClause(const Operand &operand) {
  bool isByRows = of(operand.data) == Kind::Rows;
  SmallVector<Grid, 2> grids;
  operand.forEachGrid(
      [&](StringRef, const Grid &grid) { grids.push_back(grid); });
  for (const Grid &grid : grids) {
    if (!isByRows || grid.block.isWhole(kRow)) {
      requireStored(grid.values);
      continue;
    }
    require(grid.block.getRows() == 1 && operand.origin[kRow] == 0,
            "a block of its scales or zero points spans several rows");
    require(of(grid.values) == Kind::Rows, kMixesRows);
  }
  return isByRows ? Kind::Rows : Kind::FromExpert;
}

/// The kind of storage that holds a group's `matrix`.
Kind Classifier::classifyStorage(Value matrix, const Layout &layout) {
  if (layout == Layout::rowMajor().transposed() &&
      getElementBits(matrix.getType()) >= 8)
    return Kind::Columns;
  require(layout.digits.front().axis == kRow && layout.getGranule(kRow) == 1,
          "its layout interleaves rows");
  return Kind::Rows;
}

Kind Classifier::classifyElementwise(Operation *op) {
  bool isByRows = llvm::any_of(
      op->getOperands(), [&](Value value) { return of(value) == Kind::Rows; });
  for (OpOperand &operand : op->getOpOperands()) {
    if (!isByRows || !isa<TensorType>(operand.get().getType()))
      continue;
    auto follows = getFollowedAxes(operand);
    require(of(operand.get()) == Kind::Rows
                ? follows[kRow] == kRow
                : !llvm::is_contained(follows, kRow),
            kMixesRows);
  }
  return isByRows ? Kind::Rows : Kind::FromExpert;
}

Kind Classifier::classify(Operation *op) {
  Kind first = op->getNumOperands() ? of(op->getOperand(0)) : Kind::Shared;
  require(!isa<GroupedOp, BatchOp>(op), "such regions cannot be nested");
  if (llvm::all_of(op->getOperands(),
                   [&](Value value) { return of(value) == Kind::Shared; }))
    return Kind::Shared;
  for (Value operand : op->getOperands())
    require(of(operand) != Kind::Columns || isa<UnpackOp, tensor::DimOp>(op),
            "storage by columns may only be unpacked as [c, r]");

  return llvm::TypeSwitch<Operation *, Kind>(op)
      .Case([&](tensor::DimOp dim) {
        bool isSize = getAxis(dim) == (first == Kind::Rows ? kRow : kColumn);
        return first >= Kind::Rows && isSize ? Kind::Size : Kind::Shared;
      })
      .Case<tensor::SplatOp, tensor::EmptyOp>([&](auto source) {
        requireSizes(source, source.getDynamicSizes(), true);
        return Kind::Rows;
      })
      .Case([&](tensor::CastOp cast) {
        require(first != Kind::Rows || cast.getType().isDynamicDim(kRow),
                "it fixes the group's size");
        return first;
      })
      .Case([&](tensor::ExtractSliceOp slice) {
        requireSizes(slice, slice.getSizes(), first == Kind::Rows);
        return std::max(first, Kind::FromExpert);
      })
      .Case([&](UnpackOp unpack) {
        requireSizes(unpack, unpack.getSizes(), first >= Kind::Rows);
        if (first >= Kind::Rows) {
          require(classifyStorage(unpack, unpack.getStorageLayout()) == first,
                  "its layout is not cut the way that its storage is");
          return Kind::Rows;
        }
        require(isa<BlockArgument>(unpack.getStorage()), kNeedsKernel);
        return Kind::Expert;
      })
      .Case([&](PackOp pack) {
        require(first == Kind::Rows, kNeedsKernel);
        return classifyStorage(pack.getInput(), pack.getStorageLayout());
      })
      .Case([&](FindScaleOp find) {
        require(first == Kind::Rows, kNeedsKernel);
        require(find.getBlock().getRows() == 1, "its blocks span several rows");
        if (find.getGlobal())
          requireStored(find.getGlobal());
        return Kind::Rows;
      })
      .Case<HadamardOp, TopKOp>([&](Operation *) {
        require(first == Kind::Rows, kNeedsKernel);
        return classifyElementwise(op);
      })
      .Case<GatherOp, GatherSumOp, RouteOp, tensor::ConcatOp>([&](Operation *) {
        require(false, "it must stand before or after the region");
        return Kind::Rows;
      })
      .Case([&](QuantizeOp quantize) {
        return classifyClause(
            {quantize.getInput(), quantize.getGrids(), quantize.getClause()});
      })
      .Case([&](DequantizeOp op) { return classifyClause(op.getQuantized()); })
      .Case([&](MatmulOp product) {
        require(first == Kind::Rows && of(product.getDest()) == Kind::Rows,
                "lhs and the destination must have the group's rows");
        classifyClause(product.getLhsOperand());
        requireStored(product.getRhs());
        classifyClause(product.getRhsOperand());
        return Kind::Rows;
      })
      .Default([&](Operation *) {
        for (Value operand : op->getOperands())
          require(of(operand) != Kind::Size,
                  "it computes with the group's size");
        if (getRowStatistic(op)) {
          require(first == Kind::Rows, kNeedsKernel);
          return classifyElementwise(op);
        }
        return whyNotEpilogue(op) ? Kind::Rows : classifyElementwise(op);
      });
}

LogicalResult Classifier::run(GroupedOp grouped) {
  auto getKind = [](std::optional<unsigned> axis) {
    if (!axis)
      return Kind::Expert;
    return *axis == kRow ? Kind::Rows : Kind::Columns;
  };
  for (BlockArgument slice : grouped.getBody()->getArguments())
    kinds[slice] = getKind(grouped.getInputAxis(slice.getArgNumber()));
  for (Operation &op : *grouped.getBody()) {
    if (isa<YieldOp>(op)) {
      for (auto [i, value] : llvm::enumerate(op.getOperands()))
        require(of(value) == getKind(grouped.getResultAxis(i)) &&
                    (of(value) == Kind::Rows || value.getDefiningOp<PackOp>()),
                "a result must have the group's rows, or pack them as [c, r] "
                "for `columns`");
    } else {
      Kind kind = classify(&op);
      for (Value result : op.getResults())
        kinds[result] = kind;
    }
    if (!problem.empty())
      return emitError(op.getLoc())
             << op.getName() << " cannot be compiled in qgemm.grouped, because "
             << problem;
  }
  return success();
}

LogicalResult tile::checkRowLocal(GroupedOp grouped) {
  return Classifier().run(grouped);
}
