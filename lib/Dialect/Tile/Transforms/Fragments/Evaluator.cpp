#include "Evaluator.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/IndexAnalysis.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

Fragment Fragment::shifted(Point by) const {
  return {
      base, {offset[kRow] + by[kRow], offset[kColumn] + by[kColumn]}, layout};
}

Fragment Fragment::without(unsigned axis) const {
  Fragment rest{base, offset, layout.without(axis)};
  rest.base[axis] = nullptr;
  rest.offset[axis] = 0;
  return rest;
}

Fragment Fragment::transposed() const {
  return {{base[kColumn], base[kRow]},
          {offset[kColumn], offset[kRow]},
          layout.transposed()};
}

Place Fragment::within(Emitter &b, Place place) const {
  for (unsigned axis : {kRow, kColumn}) {
    Value &position = place.position[axis];
    position = b.add(base[axis] ? b.add(position, base[axis]) : position,
                     offset[axis]);
  }
  return place;
}

/// Repeats the elements of `from` along the axes that it lacks.
static Value repeat(Emitter &b, Value value, const Layout &from,
                    const Layout &to) {
  SmallVector<Point> sources = from.getPoints();
  Point span = from.getSpan();
  return b.pick(value, llvm::map_to_vector(to.getPoints(), [&](Point point) {
                  for (unsigned axis : {kRow, kColumn})
                    point[axis] = span[axis] == 1 ? 0 : point[axis];
                  return llvm::find(sources, point) - sources.begin();
                }));
}

LogicalResult Evaluator::verifyTiles(Operation *root) {
  WalkResult result = root->walk([](Operation *op) -> WalkResult {
    SplatElementsAttr splat;
    if (llvm::none_of(op->getResults(), isTile) ||
        op->hasTrait<OpTrait::Elementwise>() ||
        matchPattern(op, m_Constant(&splat)) ||
        isa<LoadOp, MaskOp, ReduceOp, DotOp, scf::ForOp, vector::BroadcastOp,
            vector::TransposeOp>(op))
      return WalkResult::advance();
    return op->emitOpError("makes a tile that cannot be split into fragments");
  });
  return failure(result.wasInterrupted());
}

void Evaluator::bind(Value tile, const Fragment &fragment, Value value) {
  known[tile].emplace_back(fragment, value);
}

Value Evaluator::lookUp(Value tile, const Fragment &fragment) {
  for (auto &[place, value] : known[tile])
    if (place == fragment &&
        value.getParentRegion()->isAncestor(b.getBlock()->getParent()))
      return value;
  return nullptr;
}

Value Evaluator::get(Value tile, const Fragment &fragment) {
  if (Value earlier = lookUp(tile, fragment))
    return earlier;
  Value value = evaluate(tile.getDefiningOp(), fragment);
  bind(tile, fragment, value);
  return value;
}

void Evaluator::write(StoreOp store, const Fragment &fragment, Value value) {
  b.make<WriteOp>(value, fragment.within(b, store.getPlace()), fragment.layout);
}

Value Evaluator::evaluate(Operation *op, const Fragment &fragment) {
  auto type = VectorType::get(fragment.layout.size(),
                              getElementTypeOrSelf(op->getResult(0)));
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](LoadOp load) { return read(load, fragment); })
      .Case([&](MaskOp op) { return mask(op, fragment); })
      .Case([&](ReduceOp op) { return reduce(op, fragment); })
      .Case([&](DotOp dot) { return multiply(dot, fragment); })
      .Case([&](vector::BroadcastOp op) {
        return broadcast(op.getSource(), fragment);
      })
      .Case([&](vector::TransposeOp op) {
        return get(op.getVector(), fragment.transposed());
      })
      .Case([&](arith::ConstantOp constant) {
        return b.make<arith::ConstantOp>(
            cast<SplatElementsAttr>(constant.getValue()).resizeSplat(type));
      })
      .Default([&](Operation *) {
        auto operands =
            llvm::map_to_vector(op->getOperands(), [&](Value operand) {
              return isTile(operand) ? get(operand, fragment) : operand;
            });
        Operation *copy = b.clone(*op);
        copy->setOperands(operands);
        copy->getResult(0).setType(type);
        return copy->getResult(0);
      });
}

Value Evaluator::broadcast(Value source, const Fragment &fragment) {
  if (!isTile(source))
    return b.splat(source, fragment.layout.size());
  Fragment part = fragment;
  for (unsigned axis : {kRow, kColumn})
    if (getShape(source)[axis] == 1)
      part = part.without(axis);
  return repeat(b, get(source, part), part.layout, fragment.layout);
}

Value Evaluator::mask(MaskOp op, const Fragment &fragment) {
  Value value = get(op.getInput(), fragment), limit = op.getColumns();
  if (fragment.base[kColumn])
    limit = b.sub(limit, fragment.base[kColumn]);
  auto columns = llvm::map_to_vector(fragment.layout.getPoints(), [&](Point p) {
    return p[kColumn] + fragment.offset[kColumn];
  });
  Type i32 = b.getI32Type(), element = getElementTypeOrSelf(value);
  Value counts = b.lt(b.constants(i32, columns),
                      b.splat(b.sext(limit, i32), getLength(value)));
  // As integers, because LLVM may widen a narrow float to select it.
  Value bits = b.bitcast(value, b.getIntegerType(getElementBits(element)));
  return b.bitcast(b.select(counts, bits, 0), element);
}

Value Evaluator::reduce(ReduceOp op, const Fragment &fragment) {
  auto combine = [&](Value lhs, Value rhs) {
    return op.getLargest() ? b.max(lhs, rhs) : b.add(lhs, rhs);
  };
  Value total;
  for (const Fragment &part : splitRow(op.getInput(), fragment)) {
    Value values = get(op.getInput(), part);
    total = total ? combine(total, values) : values;
  }
  for (int64_t half = getLength(total) / 2; half > 0; half /= 2)
    total = combine(b.slice(total, 0, half), b.slice(total, half, half));
  return combineThreads(total, combine);
}

Value Evaluator::read(LoadOp load, const Fragment &fragment) {
  Place place = fragment.within(b, load.getPlace());
  Layout layout = fragment.layout;
  BlockAttr block = load.getBlockAttr();
  if (!block) {
    relaxBounds(place);
    return b.make<ReadOp>(place, layout);
  }
  for (unsigned axis : {kRow, kColumn}) {
    Value &start = place.position[axis];
    if (std::optional<ArrayRef<int64_t>> origin = load.getOrigin())
      start = b.add(start, (*origin)[axis]);
    int64_t size = block.getSize(axis), last = layout.getSpan()[axis] - 1;
    if (size == 1)
      continue;
    if (size && (last >= size || !addsWithoutCarry(start, last, size)))
      return readEachBlock(load, fragment, axis, start);
    start = size ? b.div(start, size) : b.index(0);
    layout = layout.without(axis);
  }
  return repeat(b, b.make<ReadOp>(place, layout), layout, fragment.layout);
}

/// For a fragment that may cross blocks of a grid along `axis`.
Value Evaluator::readEachBlock(LoadOp load, const Fragment &fragment,
                               unsigned axis, Value start) {
  int64_t size = load.getBlockAttr().getSize(axis);
  Fragment line{fragment.base, fragment.offset, fragment.layout.without(axis)};
  SmallVector<Point> along = line.layout.getPoints();
  llvm::SetVector<Value> lines;
  SmallVector<int64_t> picks;
  for (Point point : fragment.layout.getPoints()) {
    Point shift = {0, 0};
    std::swap(shift[axis], point[axis]);
    if (addsWithoutCarry(start, shift[axis], size))
      shift[axis] -= shift[axis] % size;
    Value entries = get(load, line.shifted(shift));
    lines.insert(entries);
    picks.push_back((llvm::find(lines, entries) - lines.begin()) *
                        std::ssize(along) +
                    (llvm::find(along, point) - along.begin()));
  }
  return b.pick(b.concat(lines.getArrayRef()), picks);
}
