#include "Matrices.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "qgemm/Dialect/QGemm/IR/QGemm.h"
#include "qgemm/Support/Limits.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::raising;

/// Joins neighbours that are one digit with a larger radix.
static Index merge(const Index &index) {
  Index merged;
  for (Digit digit : index) {
    if (merged.empty() || merged.back().axis != digit.axis ||
        merged.back().step != digit.step * digit.radix) {
      merged.push_back(digit);
      continue;
    }
    merged.back().step = digit.step;
    merged.back().radix *= digit.radix;
  }
  return merged;
}

bool Arrangement::holds(const Piece &piece, unsigned side) const {
  return piece.digit && piece.digit->axis == plane.axes[side];
}

LogicalResult Arrangement::addPieces(int64_t dim, int64_t size,
                                     const Index &index) {
  if (size == 1) {
    pieces.push_back({dim, 1, std::nullopt});
    return success();
  }
  if (index.empty())
    return failure();
  int64_t below = 1;
  for (Digit digit : llvm::drop_begin(index))
    below *= digit.radix;
  if (ShapedType::isStatic(size) && size % below != 0)
    return failure();
  int64_t top = ShapedType::isStatic(size) ? size / below : size;
  if (!index.front().isLeading() && index.front().radix != top)
    return failure();
  pieces.push_back(
      {dim, top, top == 1 ? std::nullopt : std::optional(index.front())});
  for (Digit digit : llvm::drop_begin(index))
    pieces.push_back({dim, digit.radix, digit});
  return success();
}

/// The digits of an axis must be all those from some step up.
LogicalResult Arrangement::findBlock(unsigned side) {
  auto own = llvm::filter_to_vector(
      pieces, [&](const Piece &piece) { return holds(piece, side); });
  if (own.empty())
    return success();
  llvm::sort(own, [](const Piece &lhs, const Piece &rhs) {
    return lhs.digit->step < rhs.digit->step;
  });
  block[side] = own.front().digit->step;
  for (auto [low, high] : llvm::zip(own, llvm::drop_begin(own)))
    if (ShapedType::isDynamic(low.size) ||
        low.digit->step * low.size != high.digit->step)
      return failure();
  const Piece &top = own.back();
  int64_t size = plane.sizes[side];
  if (block[side] > kMaxSize)
    return failure();
  if (ShapedType::isDynamic(size) || ShapedType::isDynamic(top.size))
    return success(top.digit->isLeading());
  return success(top.size * top.digit->step / block[side] ==
                 llvm::divideCeilSigned(size, block[side]));
}

std::optional<Arrangement> Arrangement::find(const Place &place, Plane plane) {
  Arrangement found;
  found.value = place.value;
  found.plane = plane;
  auto type = dyn_cast<RankedTensorType>(place.value.getType());
  if (!type)
    return found;
  for (auto [dim, index] : llvm::enumerate(place.access))
    if (failed(found.addPieces(dim, type.getDimSize(dim), merge(index))))
      return std::nullopt;
  bool isInPlane = llvm::all_of(found.pieces, [&](const Piece &piece) {
    return !piece.digit || found.holds(piece, kRow) ||
           found.holds(piece, kColumn);
  });
  if (!isInPlane || failed(found.findBlock(kRow)) ||
      failed(found.findBlock(kColumn)))
    return std::nullopt;
  return found;
}

bool Arrangement::isFull() const {
  auto isFullAlong = [&](unsigned side) {
    return block[side] == 1 || plane.sizes[side] == 1;
  };
  return isFullAlong(kRow) && isFullAlong(kColumn);
}

Value Arrangement::expandToPieces(Emitter &b) const {
  auto type = cast<RankedTensorType>(value.getType());
  if (std::ssize(pieces) == type.getRank())
    return value;
  SmallVector<ReassociationIndices> groups(type.getRank());
  SmallVector<int64_t> shape;
  for (auto [position, piece] : llvm::enumerate(pieces)) {
    groups[piece.dim].push_back(position);
    shape.push_back(piece.size);
  }
  return b.make<tensor::ExpandShapeOp>(type.clone(shape), value, groups);
}

static Value transpose(Emitter &b, Value tensor, ArrayRef<int64_t> order) {
  if (isIdentityPermutation(order))
    return tensor;
  auto sizes =
      applyPermutation(tensor::getMixedSizes(b, b.getLoc(), tensor), order);
  Value empty = b.make<tensor::EmptyOp>(sizes, getElementTypeOrSelf(tensor));
  return b.make<linalg::TransposeOp>(tensor, empty, order)->getResult(0);
}

/// Reads the matrix in place where our ops can.
static Value viewTransposed(Emitter &b, Value matrix) {
  auto type = cast<RankedTensorType>(matrix.getType());
  Type element = type.getElementType();
  if (getElementBits(type) < 8 ||
      !(isDataType(element) || isScaleType(element)))
    return transpose(b, matrix, {1, 0});
  SmallVector<Value> sizes;
  for (unsigned axis : {kColumn, kRow})
    if (type.isDynamicDim(axis))
      sizes.push_back(b.make<tensor::DimOp>(matrix, axis));
  Layout columnMajor{{{kColumn}, {kRow}}};
  return b.make<UnpackOp>(
      type.clone({type.getDimSize(kColumn), type.getDimSize(kRow)}), matrix,
      sizes, b.getAttr<LayoutAttr>(columnMajor));
}

/// Unlike a reshape, this is an epilogue op, so the function may stay one that
/// the tools can run.
static Value broadcastToMatrix(Emitter &b, Value tensor, bool isColumn) {
  SmallVector<OpFoldResult> sizes(2, b.getIndexAttr(1));
  SmallVector<int64_t> added = {0, 1};
  if (cast<ShapedType>(tensor.getType()).getRank() == 1) {
    unsigned kept = isColumn ? kRow : kColumn;
    sizes[kept] = tensor::getMixedSize(b, b.getLoc(), tensor, 0);
    added = {1 - kept};
  }
  Value empty = b.make<tensor::EmptyOp>(sizes, getElementTypeOrSelf(tensor));
  return b.make<linalg::BroadcastOp>(tensor, empty, added)->getResult(0);
}

Value Arrangement::buildMatrix(Emitter &b) const {
  Type element = getElementTypeOrSelf(value);
  if (!isa<TensorType>(value.getType()))
    return b.make<tensor::SplatOp>(value, ArrayRef<int64_t>{1, 1});
  Value tensor = expandToPieces(b);
  if (pieces.size() < 2 && isa<FloatType>(element) &&
      getElementBits(element) >= 16)
    return broadcastToMatrix(b, tensor, block[kRow] != 0);
  if (pieces.size() == 2 && !holds(pieces[0], kColumn) &&
      !holds(pieces[1], kRow))
    return tensor;

  // Either axis may come first, if each is in order by itself.
  auto sortWith = [&](unsigned firstSide) {
    auto order = llvm::to_vector(llvm::seq<int64_t>(std::ssize(pieces)));
    SmallVector<std::pair<bool, int64_t>> keys;
    int64_t firstRank = 0;
    for (const Piece &piece : pieces) {
      std::pair<bool, int64_t> key = {false, INT64_MIN};
      if (piece.digit)
        key = {!holds(piece, firstSide), -piece.digit->step};
      else if (!keys.empty())
        key = keys.back();
      keys.push_back(key);
      firstRank += !key.first;
    }
    llvm::sort(order, [&](int64_t i, int64_t j) {
      return std::pair(keys[i], i) < std::pair(keys[j], j);
    });
    return std::pair(order, firstRank);
  };
  if (pieces.size() == 2 && !holds(pieces[0], kRow) &&
      !holds(pieces[1], kColumn))
    return viewTransposed(b, tensor);
  auto [order, rowRank] = sortWith(kRow);
  if (auto [other, columnRank] = sortWith(kColumn);
      !isIdentityPermutation(order) && isIdentityPermutation(other))
    return viewTransposed(b, toMatrix(b, tensor, columnRank));
  return toMatrix(b, transpose(b, tensor, order), rowRank);
}
