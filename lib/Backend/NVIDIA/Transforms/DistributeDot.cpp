// A thread's part in a dot, and in a reduction across threads.

#include "../IR/TensorCores.h"
#include "Distributor.h"
#include "MatrixDescriptor.h"
#include "SharedMemory.h"
#include "qgemm/Support/Intrinsics.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

/// The bits that an instruction's register gives an element.
static int64_t getRegisterBits(const InstructionInfo &info) {
  return 32 / info.lhs.fragment.digits.back().radix;
}

bool Distributor::isReady(Value tile, const InstructionInfo &info) {
  auto load = tile.getDefiningOp<LoadOp>();
  if (!load || load.getStep() || load.getBlock())
    return false;
  ViewOp view = load.getPosition().view;
  Layout layout = view.getLayout();
  ArrayRef<Digit> digits = layout.digits;
  return view.getScratch() && view.getSwizzle() &&
         view.getBits() == getRegisterBits(info) && layout.packing.isDense() &&
         (digits[digits.size() - 2] == Digit{kRow} ||
          (view.getBits() == 16 && isColumnMajor(view)));
}

/// The instruction for two operands, which wgmma must be told the order of.
static Instruction orient(Instruction instruction, Value lhs, Value rhs) {
  auto wgmma = dyn_cast<WgmmaAttr>(instruction);
  if (!wgmma)
    return instruction;
  auto isTransposed = [&](Value tile) {
    return Distributor::isReady(tile, wgmma.getInfo()) &&
           isColumnMajor(tile.getDefiningOp<LoadOp>().getPosition().view);
  };
  return WgmmaAttr::get(wgmma.getContext(), wgmma.getColumns(), wgmma.getLhs(),
                        wgmma.getRhs(), wgmma.getAccumulator(),
                        isTransposed(lhs), isTransposed(rhs));
}

/// Where a lane's part of an operand starts. It is made once, so that tiles
/// with a common source, such as the terms of one operand, share its fragments.
Position Distributor::getOperandCorner(const OperandLayout &spread, Value row) {
  Position &corner = operandCorners[{&spread, row}];
  if (!corner[kRow]) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointAfterValue(laneCorner[kColumn]);
    corner = locateInFragment(b, spread.lanes, threads.lane);
    corner[kRow] = b.add(row, corner[kRow]);
  }
  return corner;
}

/// An operand that is decoded, or gathered. All of its K is read at once, which
/// allows wide loads.
Value Distributor::getInRegisters(Value tile, const OperandLayout &spread,
                                  Value row, Point offset) {
  // The lanes are the same for every operand, so the row is what tells them
  // apart.
  Fragment key{{row, nullptr}, {offset[kRow], 0}, spread.fragment};
  key.layout.digits.insert(key.layout.digits.begin(),
                           {kColumn, info.k, getShape(tile)[kColumn] / info.k});
  Value all = lookUp(tile, key);
  if (!all) {
    Fragment fragment = key;
    fragment.base = getOperandCorner(spread, row);
    all = get(tile, fragment);
    if (&spread != &info.lhsScales && &spread != &info.rhsScales &&
        getElementBits(all.getType()) < getRegisterBits(info))
      all = b.make<DecodeOp>(withElement(all, b.getI8Type()), all,
                             Encoding::Signed);
    bind(tile, key, all);
  }
  int64_t size = spread.fragment.size();
  return b.slice(all, offset[kColumn] / info.k * size, size);
}

/// An instruction's operand, for the warp whose part of `tile` starts at `row`.
Value Distributor::getOperand(Value tile, const OperandLayout &spread,
                              Value row, Point offset) {
  if (auto scaled = tile.getDefiningOp<WithScalesOp>())
    tile = scaled.getInput();
  Fragment fragment{{row, nullptr}, offset, spread.fragment};
  if (Value earlier = lookUp(tile, fragment))
    return earlier;

  Value operand;
  if (!isReady(tile, info)) {
    operand = getInRegisters(tile, spread, row, offset);
    // wgmma's fence must come after its registers are written.
    if (info.isAsynchronous)
      operand = pin(
          b, b.reinterpret(
                 b.bitcast(operand, b.getIntegerType(getRegisterBits(info))),
                 b.getI32Type()));
  } else {
    // The warps of a group issue one wgmma for all their rows.
    constexpr int64_t kGroupRows = kWarpRows * kWarpsPerGroup;
    Fragment corner = fragment;
    if (info.isAsynchronous && &spread == &info.lhs)
      corner.base[kRow] = b.mul(b.div(row, kGroupRows), kGroupRows);
    ViewPosition place =
        corner.within(b, tile.getDefiningOp<LoadOp>().getPosition());
    operand = info.isAsynchronous ? Value(b.make<WgmmaDescriptorOp>(place))
                                  : b.make<LdMatrixOp>(place, spread.fragment);
  }
  bind(tile, fragment, operand);
  return operand;
}

Value Distributor::multiply(DotOp dot, const Fragment &strip, Value initial) {
  unsigned down = getStripAxis(schedule);
  Value lhs = dot.getLhs(), rhs = dot.getRhs();
  if (schedule.swapOperands)
    std::swap(lhs, rhs);
  Instruction instruction = orient(dot.getInstruction(), lhs, rhs);
  int64_t depth = getShape(lhs)[kColumn], size = info.result.fragment.size();
  auto getLhs = [&](int64_t k) {
    return getOperand(lhs, info.lhs, warpCorner[down], {strip.offset[down], k});
  };
  for (int64_t k = 0; k < depth; k += info.k)
    getLhs(k);

  int64_t count = strip.layout.size() / size;
  auto accumulators =
      llvm::map_to_vector(llvm::seq(count), [&](int64_t i) -> Value {
        return b.make<MmaBeginOp>(getAccumulatorType(info), instruction,
                                  initial ? b.slice(initial, i * size, size)
                                          : Value());
      });
  // Four chains keep the tensor core busy. More would only take registers.
  constexpr int64_t kChains = 4;
  for (int64_t start = 0; start < count; start += kChains) {
    for (int64_t k = 0; k < depth; k += info.k) {
      for (int64_t i : llvm::seq(start, std::min(start + kChains, count))) {
        Point offset = {i * info.shape[kColumn], k};
        SmallVector<Value> scales;
        if (info.scaleBlock)
          scales = {
              getInRegisters(lhs.getDefiningOp<WithScalesOp>().getScales(),
                             info.lhsScales, warpCorner[down],
                             {strip.offset[down], k}),
              getInRegisters(rhs.getDefiningOp<WithScalesOp>().getScales(),
                             info.rhsScales, warpCorner[1 - down], offset)};
        accumulators[i] = b.make<MmaOp>(
            instruction, getLhs(k),
            getOperand(rhs, info.rhs, warpCorner[1 - down], offset),
            accumulators[i], scales);
      }
    }
  }
  for (Value &sum : accumulators)
    sum = b.make<MmaFinishOp>(VectorType::get(size, info.accumulatorElement),
                              instruction, sum);
  return b.concat(accumulators);
}

Value Distributor::multiply(DotOp dot, const Fragment &strip) {
  return multiply(dot, strip, nullptr);
}

/// Its lanes are the rows of the instruction, whichever those are of the tile.
Value Distributor::readTensorMemory(LoadOp load, const Fragment &strip) {
  unsigned down = getStripAxis(schedule);
  Fragment corner{{warpCorner[down], warpCorner[1 - down]}, strip.offset};
  return b.make<Tcgen05LdOp>(corner.within(b, load.getPosition()),
                             strip.layout);
}

/// The largest element in each row of a step of the first operand. Four lanes
/// hold such a row, and they have the same rows of the accumulators.
Value Distributor::reduceOperand(ReduceOp op, const Fragment &results) {
  Fragment all{getOperandCorner(info.lhs, warpCorner[kRow]),
               {results.offset[kRow], 0},
               info.lhs.fragment};
  all.layout.digits.insert(
      all.layout.digits.begin(),
      {kColumn, info.k, getShape(op.getInput())[kColumn] / info.k});
  Fragment rows = all.without(kColumn);
  if (results != rows)
    return reorder(b, get(op, rows), rows.layout, results.layout);
  Layout byColumns = all.layout.without(kRow);
  llvm::append_range(byColumns.digits, rows.layout.digits);
  Value own = reorder(b, get(op.getInput(), all), all.layout, byColumns);
  for (int64_t half = getLength(own) / 2; half >= rows.layout.size(); half /= 2)
    own = b.max(b.slice(own, 0, half), b.slice(own, half, half));
  SmallVector<Value> largest = getElements(b, own);
  for (int64_t bit : {1, 2})
    for (Value &each : largest)
      each = b.max(each, exchangeWithLane(b, each, bit));
  return fromElements(b, largest);
}

/// A dot that is only added to an accumulator starts from that accumulator,
/// unless the instruction would drop its low bits.
Value Distributor::evaluate(Operation *op, const Fragment &fragment) {
  if (auto load = dyn_cast<LoadOp>(op);
      load && isInTensorMemory(load.getPosition().view))
    return readTensorMemory(load, fragment);
  if (op == staged.load && stagedMemory && fragment == stagedStrip)
    return readFromBuffer();
  if (auto reduce = dyn_cast<ReduceOp>(op);
      reduce && schedule.isMatmul() && !op->getBlock()->getOps<DotOp>().empty())
    return reduceOperand(reduce, fragment);
  auto dot = isa<arith::AddFOp, arith::AddIOp>(op)
                 ? op->getOperand(0).getDefiningOp<DotOp>()
                 : DotOp();
  if (dot && dot->hasOneUse() && !schedule.f16Accumulators &&
      (info.lhsElement.isInteger() || getRegisterBits(info) == 16))
    return multiply(dot, fragment, get(op->getOperand(1), fragment));
  return Evaluator::evaluate(op, fragment);
}

SmallVector<Fragment> Distributor::getRuns(const Fragment &results,
                                           int64_t length) {
  return {
      first.shifted({results.offset[kRow], results.offset[kColumn] * length})};
}

Value Distributor::combineThreads(Value own, const Fragment &results,
                                  int64_t length,
                                  function_ref<Value(Value, Value)> combine) {
  Type element = cast<VectorType>(own.getType()).getElementType();
  for (int64_t bit = 1; bit < kWarpSize; bit *= 2) {
    Point neighbour = lanes.at(bit);
    if (neighbour[kRow] != 0 || neighbour[kColumn] >= length)
      continue;
    SmallVector<Value> words =
        getElements(b, b.reinterpret(own, b.getI32Type()));
    for (Value &word : words)
      word = exchangeWithLane(b, word, bit);
    own = combine(own, b.reinterpret(fromElements(b, words), element));
  }
  int64_t warpWidth = info.registers ? getStrip(schedule)[kColumn] : columns;
  return length > warpWidth
             ? combineWarps(own, results, length / warpWidth, combine)
             : own;
}

/// Where a run spans `count` warps, their parts of it meet in shared memory.
Value Distributor::combineWarps(Value own, const Fragment &results,
                                int64_t count,
                                function_ref<Value(Value, Value)> combine) {
  TileBuffer parts = getReductionBuffer(b, schedule);
  if (!reductionMemory)
    reductionMemory = allocateShared(b, parts, 1);
  ViewPosition place =
      results.without(kColumn).within(b, parts.getPosition(b, reductionMemory));
  auto at = [&](Value warp) {
    return ViewPosition{place.view, {place.position[kRow], warp}};
  };
  Value warp = b.div(warpCorner[kColumn], getStrip(schedule)[kColumn]);
  b.when(b.eq(laneCorner[kColumn], 0),
         [&] { b.make<WriteOp>(own, at(warp), results.layout); });
  threads.synchronize(b);
  for (int64_t other : llvm::seq<int64_t>(1, count))
    own =
        combine(own, b.make<ReadOp>(at(b.bitXor(warp, other)), results.layout));
  threads.synchronize(b);
  return own;
}
