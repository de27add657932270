// The IR that makes a matrix of what Arrangement has found.

#include "Matrices.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::raising;

Value Arrangement::sliceToPieces(Emitter &b) const {
  auto type = cast<RankedTensorType>(value.getType());
  SmallVector<Extent> spans(access.size());
  for (const Piece &piece : pieces)
    spans[piece.dim] = spans[piece.dim] * Extent::of(piece.size);
  if (llvm::all_of(llvm::seq(type.getRank()), [&](int64_t dim) {
        return spans[dim].getSize() == type.getDimSize(dim);
      }))
    return value;
  SmallVector<OpFoldResult> offsets, sizes;
  for (int64_t dim : llvm::seq(type.getRank())) {
    offsets.push_back(b.getIndexAttr(access[dim].offset));
    sizes.push_back(spans[dim].isStatic()
                        ? b.getIndexAttr(spans[dim].factor)
                        : tensor::getMixedSize(b, b.getLoc(), value, dim));
  }
  return b.make<tensor::ExtractSliceOp>(
      value, offsets, sizes,
      SmallVector<OpFoldResult>(type.getRank(), b.getIndexAttr(1)));
}

Value Arrangement::expandToPieces(Emitter &b) const {
  Value tensor = sliceToPieces(b);
  auto type = cast<RankedTensorType>(tensor.getType());
  if (std::ssize(pieces) == type.getRank())
    return tensor;
  SmallVector<ReassociationIndices> groups(type.getRank());
  SmallVector<int64_t> shape;
  for (auto [position, piece] : llvm::enumerate(pieces)) {
    groups[piece.dim].push_back(position);
    shape.push_back(piece.size);
  }
  return b.make<tensor::ExpandShapeOp>(type.clone(shape), tensor, groups);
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
  auto view = matrix.getDefiningOp<UnpackOp>();
  if (!view && (getElementBits(type) < 8 ||
                !(isDataType(element) || isScaleType(element))))
    return transpose(b, matrix, {1, 0});
  SmallVector<Value> sizes;
  for (unsigned axis : {kColumn, kRow})
    if (type.isDynamicDim(axis))
      sizes.push_back(b.make<tensor::DimOp>(matrix, axis));
  Layout layout = view ? view.getStorageLayout() : Layout::rowMajor();
  return b.make<UnpackOp>(
      type.clone({type.getDimSize(kColumn), type.getDimSize(kRow)}),
      view ? view.getStorage() : matrix, sizes,
      b.getAttr<LayoutAttr>(layout.transposed()));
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

/// Adds a last dimension for the bytes of each integer, from the lowest up.
static Value splitIntoBytes(Emitter &b, Value words) {
  auto type = cast<RankedTensorType>(words.getType());
  auto shape = llvm::to_vector(type.getShape());
  shape.push_back(type.getElementTypeBitWidth() / 8);
  Value empty = b.make<tensor::EmptyOp>(shape, b.getI8Type());
  AffineMap all = b.getMultiDimIdentityMap(shape.size());
  auto body = [&](OpBuilder &, Location, ValueRange elements) {
    Value byte =
        b.sext(b.make<linalg::IndexOp>(type.getRank()), type.getElementType());
    b.make<linalg::YieldOp>(
        b.zext(b.shr(elements[0], b.mul(byte, 8)), b.getI8Type()));
  };
  return b
      .make<linalg::GenericOp>(empty.getType(), words, empty,
                               ArrayRef{all.dropResult(type.getRank()), all},
                               SmallVector<utils::IteratorType>(
                                   shape.size(), utils::IteratorType::parallel),
                               body)
      .getResult(0);
}

/// Exchanges each field of `bits` with the one whose number differs in the bits
/// of `inverted`.
static Value exchangeFields(Emitter &b, Value word, unsigned bits,
                            int64_t inverted) {
  unsigned wordBits = getElementBits(word.getType());
  for (unsigned width = bits; inverted != 0; width *= 2, inverted /= 2) {
    if (inverted % 2 == 0)
      continue;
    int64_t low =
        APInt::getSplat(wordBits, APInt::getLowBitsSet(2 * width, width))
            .getSExtValue();
    word = b.bitOr(b.shl(b.bitAnd(word, low), width),
                   b.bitAnd(b.shr(word, width), low));
  }
  return word;
}

Value Arrangement::buildUnpack(Emitter &b) const {
  Value bytes = sliceToPieces(b);
  if (inverted != 0)
    bytes = mapElements(b, bytes, getElementTypeOrSelf(bytes), [&](Value word) {
      return exchangeFields(b, word, getElementBits(element), inverted);
    });
  if (getElementBits(bytes.getType()) > 8)
    bytes = splitIntoBytes(b, bytes);
  Layout layout = *getLayout();
  Point shape = {countEntries(kRow), countEntries(kColumn)};
  Point stored = layout.getStorageShape(shape);
  stored[kColumn] = stored[kColumn] * getElementBits(element) / 8;

  auto type = cast<RankedTensorType>(bytes.getType());
  if (type.getRank() > 1 && type.getDimSize(0) == stored[kRow])
    bytes = toMatrix(b, bytes, 1);
  else
    bytes = b.make<tensor::ExpandShapeOp>(
        type.clone(stored), regroup(b, bytes, type.getRank()),
        ArrayRef<ReassociationIndices>{{0, 1}});
  return b.make<UnpackOp>(
      type.clone(shape, element), bytes, ValueRange(),
      layout == Layout::rowMajor() ? nullptr : b.getAttr<LayoutAttr>(layout));
}

Value Arrangement::buildReordered(Emitter &b) const {
  Value tensor = expandToPieces(b);
  if (!isStacked() && pieces.size() < 2 &&
      isa<FloatType>(getElementTypeOrSelf(value)) &&
      getElementBits(value.getType()) >= 16)
    return broadcastToMatrix(b, tensor, block[kRow] != 0);
  if (!isStacked() && pieces.size() == 2) {
    if (!holds(pieces[0], kColumn) && !holds(pieces[1], kRow))
      return tensor;
    if (!holds(pieces[0], kRow) && !holds(pieces[1], kColumn))
      return viewTransposed(b, tensor);
  }

  // The order of the pieces, and how many of them each of `sides` then has.
  auto sortBy = [&](ArrayRef<unsigned> sides) {
    auto order = llvm::to_vector(llvm::seq<int64_t>(std::ssize(pieces)));
    SmallVector<std::pair<int64_t, Extent>> keys;
    SmallVector<int64_t> ranks(sides.size());
    for (const Piece &piece : pieces) {
      auto isOwn = [&](unsigned side) { return holds(piece, side); };
      std::pair<int64_t, Extent> key = {0, {1, INT_MAX}};
      if (piece.digit)
        key = {llvm::find_if(sides, isOwn) - sides.begin(), piece.digit->step};
      else if (!keys.empty())
        key = keys.back();
      keys.push_back(key);
      ++ranks[key.first];
    }
    llvm::sort(order, [&](int64_t i, int64_t j) {
      return std::tie(keys[i].first, keys[j].second, i) <
             std::tie(keys[j].first, keys[i].second, j);
    });
    return std::pair(order, ranks);
  };
  auto [order, ranks] =
      isStacked() ? sortBy({kStack, kRow, kColumn}) : sortBy({kRow, kColumn});
  // Either axis may come first, if each is in order by itself.
  if (!isStacked() && !isIdentityPermutation(order))
    if (auto [other, own] = sortBy({kColumn, kRow});
        isIdentityPermutation(other))
      return viewTransposed(b, regroup(b, tensor, own));
  return regroup(b, transpose(b, tensor, order), ranks);
}

/// Reads the elements of `matrix` as another type of the same width.
static Value reinterpret(Emitter &b, Value matrix, Type element) {
  auto type = cast<RankedTensorType>(matrix.getType());
  if (type.getElementType() == element)
    return matrix;
  if (type.getRank() != 2 || !type.getElementType().isInteger(8))
    return mapElements(b, matrix, element,
                       [&](Value code) { return b.bitcast(code, element); });
  auto view = matrix.getDefiningOp<UnpackOp>();
  if (view && view->use_empty()) {
    view.getResult().setType(type.clone(element));
    return view;
  }
  return b.make<UnpackOp>(type.clone(element), matrix,
                          tensor::createDynamicDimValues(b, b.getLoc(), matrix),
                          LayoutAttr());
}

Value Arrangement::buildMatrix(Emitter &b) const {
  if (!isa<TensorType>(value.getType()))
    return b.make<tensor::SplatOp>(value, ArrayRef<int64_t>{1, 1});
  Value matrix =
      isPacked() ? buildUnpack(b) : reinterpret(b, buildReordered(b), element);
  if (!isPadded())
    return matrix;
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(b, b.getLoc(), matrix);
  for (unsigned side : {kRow, kColumn})
    if (used[side])
      sizes[isStacked() + side] = b.getIndexAttr(*used[side]);
  auto repeat = [&](int64_t number) {
    return SmallVector<OpFoldResult>(sizes.size(), b.getIndexAttr(number));
  };
  return b.make<tensor::ExtractSliceOp>(matrix, repeat(0), sizes, repeat(1));
}
