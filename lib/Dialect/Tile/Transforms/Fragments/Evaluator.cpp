#include "qgemm/Dialect/Tile/Transforms/Evaluator.h"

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
  Fragment moved = *this;
  moved.offset = {offset[kRow] + by[kRow], offset[kColumn] + by[kColumn]};
  return moved;
}

Fragment Fragment::without(unsigned axis) const {
  Fragment rest{base, offset, layout.without(axis),
                axis == kColumn ? 1 : runLength};
  rest.base[axis] = nullptr;
  rest.offset[axis] = 0;
  return rest;
}

Fragment Fragment::transposed() const {
  return {{base[kColumn], base[kRow]},
          {offset[kColumn], offset[kRow]},
          layout.transposed()};
}

Fragment Fragment::inRuns(int64_t length) const {
  Fragment runs{
      base, {offset[kRow], offset[kColumn] / length}, {}, runLength * length};
  for (Digit digit : layout.digits) {
    if (digit.axis == kColumn) {
      int64_t end = digit.step * digit.radix / length;
      digit.step = std::max<int64_t>(digit.step / length, 1);
      digit.radix = end / digit.step;
    }
    if (digit.radix > 1)
      runs.layout.digits.push_back(digit);
  }
  return runs;
}

Value Fragment::getBase(Emitter &b, unsigned axis) const {
  if (!base[axis])
    return b.index(0);
  return axis == kColumn ? b.div(base[axis], runLength) : base[axis];
}

ViewPosition Fragment::within(Emitter &b, ViewPosition place) const {
  for (unsigned axis : {kRow, kColumn})
    place.position[axis] =
        b.add(b.add(place.position[axis], getBase(b, axis)), offset[axis]);
  return place;
}

/// For each element of `to`, the element of `from` that `project` leads to.
static SmallVector<int64_t> match(const Layout &from, const Layout &to,
                                  function_ref<Point(Point)> project) {
  SmallVector<Point> sources = from.getPoints();
  return llvm::map_to_vector(to.getPoints(), [&](Point point) -> int64_t {
    return llvm::find(sources, project(point)) - sources.begin();
  });
}

Value tile::reorder(Emitter &b, Value values, const Layout &from,
                    const Layout &to) {
  return b.pick(values, match(from, to, std::identity()));
}

/// Repeats the elements of `from` along the axes that it lacks.
static Value fillIn(Emitter &b, Value value, const Layout &from,
                    const Layout &to) {
  Point span = from.getSpan();
  return b.pick(value, match(from, to, [&](Point point) {
                  for (unsigned axis : {kRow, kColumn})
                    point[axis] = span[axis] == 1 ? 0 : point[axis];
                  return point;
                }));
}

/// For each element of `fragment`, its run in `fragment.inRuns(length)`.
static SmallVector<int64_t> matchRuns(const Fragment &fragment,
                                      int64_t length) {
  return match(
      fragment.inRuns(length).layout, fragment.layout,
      [&](Point point) { return Point{point[kRow], point[kColumn] / length}; });
}

LogicalResult Evaluator::verifyTiles(Operation *root) {
  WalkResult result = root->walk([](Operation *op) -> WalkResult {
    for (Value operand : op->getOperands())
      if (auto argument = dyn_cast<BlockArgument>(operand);
          argument && isTile(argument) &&
          !isa<scf::ForOp>(argument.getOwner()->getParentOp()))
        return op->emitOpError("uses a tile that is an argument, and so cannot "
                               "be split into fragments");
    SplatElementsAttr splat;
    if (llvm::none_of(op->getResults(), isTile) ||
        op->hasTrait<OpTrait::Elementwise>() ||
        matchPattern(op, m_Constant(&splat)) ||
        isa<LoadOp, MaskOp, ReduceOp, RepeatOp, IotaOp, ButterflyOp, DotOp,
            WithScalesOp, SplitKReduceOp, scf::ForOp, vector::BroadcastOp,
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
  b.make<WriteOp>(value, fragment.within(b, store.getPosition()),
                  fragment.layout);
}

Value Evaluator::evaluate(Operation *op, const Fragment &fragment) {
  auto type = VectorType::get(fragment.layout.size(),
                              getElementTypeOrSelf(op->getResult(0)));
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](LoadOp load) { return read(load, fragment); })
      .Case([&](MaskOp op) { return mask(op, fragment); })
      .Case([&](ReduceOp op) { return reduce(op, fragment); })
      .Case([&](RepeatOp op) { return repeat(op, fragment); })
      .Case([&](IotaOp) { return numberColumns(fragment); })
      .Case([&](ButterflyOp op) { return butterfly(op, fragment); })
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
  return fillIn(b, get(source, part), part.layout, fragment.layout);
}

Value Evaluator::repeat(RepeatOp op, const Fragment &fragment) {
  int64_t length = getShape(op)[kColumn] / getShape(op.getInput())[kColumn];
  return b.pick(get(op.getInput(), fragment.inRuns(length)),
                matchRuns(fragment, length));
}

Value Evaluator::mask(MaskOp op, const Fragment &fragment) {
  Value value = get(op.getInput(), fragment);
  Value limit = b.sub(op.getColumns(), fragment.getBase(b, kColumn));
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

Value Evaluator::numberColumns(const Fragment &fragment) {
  auto columns = llvm::map_to_vector(fragment.layout.getPoints(), [&](Point p) {
    return p[kColumn] + fragment.offset[kColumn];
  });
  Type i32 = b.getI32Type();
  return b.add(
      b.constants(i32, columns),
      b.splat(b.zext(fragment.getBase(b, kColumn), i32), std::ssize(columns)));
}

Value Evaluator::exchange(Value tile, const Fragment &fragment,
                          int64_t distance) {
  Fragment other = fragment;
  other.base[kColumn] = b.bitXor(
      b.add(fragment.getBase(b, kColumn), fragment.offset[kColumn]), distance);
  other.offset[kColumn] = 0;
  return get(tile, other);
}

/// The fragment's columns must be a run that starts at a multiple of its
/// length.
Value Evaluator::butterfly(ButterflyOp op, const Fragment &fragment) {
  auto distance = static_cast<int64_t>(op.getDistance());
  const Layout &layout = fragment.layout;
  Value own = get(op.getInput(), fragment), other, isSecond;
  if (distance < layout.getSpan()[kColumn]) {
    other = b.pick(own, match(layout, layout, [&](Point point) {
                     return Point{point[kRow], point[kColumn] ^ distance};
                   }));
    isSecond = b.constants(
        b.getI1Type(), llvm::map_to_vector(layout.getPoints(), [&](Point p) {
          return p[kColumn] / distance % 2;
        }));
  } else {
    other = exchange(op.getInput(), fragment, distance);
    Value start = b.add(fragment.getBase(b, kColumn), fragment.offset[kColumn]);
    isSecond = b.splat(b.gt(b.bitAnd(start, distance), 0), layout.size());
  }
  return b.add(other, b.select(isSecond, b.make<arith::NegFOp>(own), own));
}

Value Evaluator::combineParts(Value tile, ArrayRef<Fragment> parts,
                              function_ref<Value(Value, Value)> combine) {
  Value total = get(tile, parts.front());
  for (const Fragment &part : parts.drop_front())
    total = combine(total, get(tile, part));
  return total;
}

Value Evaluator::reduce(ReduceOp op, const Fragment &fragment) {
  auto combine = [&](Value lhs, Value rhs) {
    return op.getLargest() ? b.max(lhs, rhs) : b.add(lhs, rhs);
  };
  int64_t length = getShape(op.getInput())[kColumn] / getShape(op)[kColumn];
  SmallVector<Fragment> parts = getRuns(fragment, length);
  Value total = combineParts(op.getInput(), parts, combine);
  // With the blocks' elements interleaved, halves of the vector line up.
  int64_t results = fragment.layout.size();
  SmallVector<int64_t> dealt(getLength(total)), seen(results);
  for (auto [i, run] : llvm::enumerate(matchRuns(parts.front(), length)))
    dealt[seen[run]++ * results + run] = static_cast<int64_t>(i);
  total = b.pick(total, dealt);
  for (int64_t half = getLength(total) / 2; half >= results; half /= 2)
    total = combine(b.slice(total, 0, half), b.slice(total, half, half));
  return combineThreads(total, fragment, length, combine);
}

Value Evaluator::read(LoadOp load, const Fragment &fragment) {
  ViewPosition place = fragment.within(b, load.getPosition());
  Layout all = fragment.layout;
  for (Digit &digit : all.digits)
    digit.step *= IndexMap::of(load, digit.axis).step;
  Layout distinct = all;
  BlockAttr block = load.getBlockAttr();

  for (unsigned axis : {kRow, kColumn}) {
    Value &start = place.position[axis];
    start = IndexMap::of(load, axis).apply(b, start);
    int64_t size = block ? block.getSize(axis) : 1,
            last = all.getSpan()[axis] - 1;
    if (size == 1)
      continue;
    if (size && (last >= size || !addsWithoutCarry(start, last, size)))
      return readEachBlock(load, fragment, axis, start);
    start = size ? b.div(start, size) : b.index(0);
    distinct = distinct.without(axis);
  }
  return fillIn(b, b.make<ReadOp>(place, distinct), distinct, all);
}

/// For a fragment that may cross blocks of a scale tensor along `axis`.
Value Evaluator::readEachBlock(LoadOp load, const Fragment &fragment,
                               unsigned axis, Value start) {
  int64_t size = load.getBlockAttr().getSize(axis);
  int64_t step = IndexMap::of(load, axis).step;
  Fragment line = fragment;
  line.layout = fragment.layout.without(axis);
  SmallVector<Point> along = line.layout.getPoints();
  llvm::SetVector<Value> lines;
  SmallVector<int64_t> picks;
  for (Point point : fragment.layout.getPoints()) {
    Point shift = {0, 0};
    std::swap(shift[axis], point[axis]);
    // All elements that must be in one block read it through its first.
    if (int64_t distance = shift[axis] * step;
        addsWithoutCarry(start, distance, size))
      shift[axis] = llvm::divideCeilSigned(distance - distance % size, step);
    Value entries = get(load, line.shifted(shift));
    lines.insert(entries);
    picks.push_back((llvm::find(lines, entries) - lines.begin()) *
                        std::ssize(along) +
                    (llvm::find(along, point) - along.begin()));
  }
  return b.pick(b.concat(lines.getArrayRef()), picks);
}
