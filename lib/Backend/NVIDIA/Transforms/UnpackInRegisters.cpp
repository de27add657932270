// Lowers `qtile.decode`. Narrow elements that the GPU has no `cvt` for are
// unpacked with `lop3`, `prmt` and shifts that work on all the elements of a
// 32-bit register at once. A whole warp's `qtile.lookup` becomes a shuffle.

#include "PackedCodes.h"
#include "Passes.h"
#include "Threads.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Intrinsics.h"

namespace mlir::qgemm::tile::nvidia {
#define GEN_PASS_DEF_UNPACKINREGISTERS
#include "Passes.h.inc"

namespace {

/// The fields of a float type.
struct Fields {
  explicit Fields(Type type) {
    const llvm::fltSemantics &semantics =
        cast<FloatType>(type).getFloatSemantics();
    fraction = APFloat::semanticsPrecision(semantics) - 1;
    exponent = getElementBits(type) - 1 - fraction;
    bias = 1 - APFloat::semanticsMinExponent(semantics);
  }
  int64_t fraction, exponent, bias;
};

class Decoder {
public:
  explicit Decoder(DecodeOp op)
      : op(op), b(op), from(getElementTypeOrSelf(op.getInput())),
        to(getElementTypeOrSelf(op.getType())), bits(getElementBits(from)),
        laneBits(getElementBits(to)) {}

  Value run(const Architecture &architecture) {
    if (op.getScales())
      return scaledFp4ToFp8();
    if (architecture.hasFp8 && isa<Float8E4M3FNType, Float8E5M2Type>(from) &&
        laneBits == 16 && !op.getRaw())
      return convertFp8();
    if (isa<Float8E4M3FNUZType, Float8E5M2FNUZType>(from))
      return decodeGenerically(b, op);
    if (from.isInteger())
      return laneBits == 8 ? integersToBytes() : integersToHalves();
    if (to.isInteger())
      return each([&](PackedCodes lanes) {
        return b.bitAnd(lanes.move(b, 0, 0), everyLane(getOnes(bits)));
      });
    return isa<Float8E8M0FNUType>(from) ? powersToBf16() : floatsToFloats();
  }

private:
  static int64_t getOnes(int64_t count) { return (int64_t{1} << count) - 1; }
  Value everyLane(int64_t pattern) {
    return b.i32(pattern * (0xFFFFFFFF / getOnes(laneBits)));
  }

  /// ptxas makes two instructions of these when two operands are constants.
  Value logic(int64_t table, Value x, Value y, Value z) {
    return emitPureAsm(b, "lop3.b32 $0, $1, $2, $3, " + Twine(table) + ";",
                       "=r,r,r,r", b.getI32Type(), {x, y, z});
  }
  Value maskAndFlip(Value x, int64_t mask, Value flipped) {
    return logic(0x6A, x, everyLane(mask), flipped);
  }
  Value choose(Value mask, Value ifSet, Value ifClear) {
    return logic(0xCA, mask, ifSet, ifClear);
  }
  Value spreadSigns(Value bytes) {
    return permuteBytes(b, bytes, bytes, 0xBA98);
  }

  /// The last one stands in for those past the end.
  SmallVector<int64_t> listElements(int64_t first, int64_t count) {
    return llvm::map_to_vector(llvm::seq(first, first + count), [&](int64_t i) {
      return std::min(i, getLength(op.getInput()) - 1);
    });
  }

  /// The result, from a rule for one register.
  Value each(function_ref<Value(PackedCodes)> rule) {
    return eachRun(
        [&](ArrayRef<int64_t> run) { return rule(codes->gather(run)); });
  }
  Value eachRun(function_ref<Value(ArrayRef<int64_t>)> rule) {
    if (!codes)
      codes.emplace(b, op.getInput());
    int64_t count = getLength(op.getInput()), perWord = 32 / laneBits;
    SmallVector<Value> words;
    for (int64_t first = 0; first < count; first += perWord)
      words.push_back(rule(listElements(first, perWord)));
    Value lanes =
        b.reinterpret(fromElements(b, words), b.getIntegerType(laneBits));
    return b.bitcast(b.slice(lanes, 0, count), to);
  }

  int64_t getSignBit() {
    return op.getEncoding() == Encoding::Signed ? int64_t{1} << (bits - 1) : 0;
  }
  /// What getUnsigned() adds to a value.
  int64_t getOffset() {
    return getSignBit() + static_cast<int64_t>(op.getZero()) +
           (op.getEncoding() == Encoding::Ternary ? 2 : 0);
  }
  Value getUnsigned(PackedCodes lanes, int64_t upperBits) {
    Value word = lanes.move(b, 0, 0);
    // The ternary code 0 means what 1 does.
    if (op.getEncoding() == Encoding::Ternary)
      word = logic(0xF2, word, lanes.move(b, 1, 0), everyLane(1));
    return maskAndFlip(word, getOnes(bits),
                       everyLane(upperBits | getSignBit()));
  }

  Value joinHighBits(int64_t upperBits) {
    CodeGatherer high(b, op.getHigh());
    int64_t all = getOnes(bits + getElementBits(op.getHigh().getType()));
    return eachRun([&](ArrayRef<int64_t> run) {
      return maskAndFlip(choose(everyLane(getOnes(bits)),
                                codes->gather(run).move(b, 0, 0),
                                high.gather(run).move(b, 0, bits)),
                         all, everyLane(upperBits));
    });
  }

  /// In the fraction of 2^fraction, a code counts ones.
  Value integersToHalves() {
    Fields fields(to);
    int64_t base = int64_t{1} << fields.fraction,
            baseBits = (fields.bias + fields.fraction) << fields.fraction;
    int64_t offset = getOffset();
    Value values;
    if (bits <= fields.fraction) {
      values =
          op.getHigh() ? joinHighBits(baseBits) : each([&](PackedCodes lanes) {
            return getUnsigned(lanes, baseBits);
          });
      int64_t first = offset <= base ? base + offset : base;
      values = b.sub(values, first);
      offset -= first - base;
    } else {
      // A byte's top bit lands in the exponent, and doubles the base.
      auto take = [&](int64_t mask, int64_t flip) {
        return each([&](PackedCodes lanes) {
          return maskAndFlip(lanes.move(b, 0, 0), mask,
                             everyLane(baseBits | flip));
        });
      };
      values = take(base - 1, 0);
      values = b.sub(values, take(base, base - getSignBit()));
      offset -= base;
    }
    return offset ? b.sub(values, offset) : values;
  }

  /// E4M3 is a sign and a magnitude, in units of its smallest number.
  Value integersToBytes() {
    return each([&](PackedCodes lanes) {
      if (!to.isInteger() && getSignBit() && op.getZero() == 0) {
        Value code = b.bitAnd(lanes.move(b, 0, 0), everyLane(getOnes(bits)));
        return choose(spreadSigns(lanes.move(b, bits - 1, 7)),
                      b.sub(everyLane(0x80 + (1 << bits)), code), code);
      }
      // With 0x80 added, no lane borrows from the next.
      Value code = getUnsigned(lanes, 0);
      Value value =
          b.bitXor(b.add(code, everyLane(0x80 - getOffset())), everyLane(0x80));
      return to.isInteger()
                 ? value
                 : choose(spreadSigns(value),
                          b.sub(everyLane(0x80 + getOffset()), code), value);
    });
  }

  /// Two copies of each code, from bits `first` and `second`, made by one
  /// product. They must not overlap, or it would carry.
  Value duplicate(PackedCodes lanes, int64_t first, int64_t second) {
    if (lanes.shift > first)
      lanes = {b.shr(lanes.word, 8), lanes.shift - 8};
    Value code = b.bitAnd(lanes.word, everyLane(getOnes(bits) << lanes.shift));
    return b.mul(code, ((1 << first) + (1 << second)) >> lanes.shift);
  }

  /// With its fields at the ends of the wider ones, a number is too small by
  /// the difference of the biases, whether it is subnormal or not.
  Value floatsToFloats() {
    Fields own(from), wide(to);
    int64_t low = wide.fraction - own.fraction,
            top = wide.fraction + own.exponent;
    Value values = each([&](PackedCodes lanes) {
      int64_t mask = getOnes(bits - 1) << low;
      if (bits == 4 && to.isBF16())
        return b.bitAnd(duplicate(lanes, low, laneBits - bits),
                        everyLane(mask | 1 << (laneBits - 1)));
      Value magnitude = lanes.move(b, 0, low);
      Value sign = b.bitAnd(lanes.move(b, bits - 1, laneBits - 1),
                            everyLane(1 << (laneBits - 1)));
      Value word = maskAndFlip(magnitude, mask, sign);
      if (bits < 8 || own.exponent == wide.exponent)
        return word;
      // Only an infinity or a NaN carries, and then fills the exponent.
      int64_t least = isa<Float8E5M2Type>(from) ? wide.fraction : low;
      Value carry =
          b.bitAnd(b.add(word, everyLane(1 << least)), everyLane(1 << top));
      return b.add(b.mul(carry, getOnes(wide.exponent - own.exponent)), word);
    });
    return laneBits == 8 || op.getRaw()
               ? values
               : b.mul(values,
                       std::ldexp(1.0, static_cast<int>(wide.bias - own.bias)));
  }

  /// A `prmt` looks up four magnitudes in a table of eight bytes. The scale
  /// adds to the exponent of each entry but zero.
  Value scaledFp4ToFp8() {
    // The entries under the least scale, and what doubling adds to them.
    constexpr int64_t kLeastLow = 0x0A080400, kLeastHigh = 0x12100E0C,
                      kDoubleLow = 0x04040400, kDoubleHigh = 0x04040404;
    constexpr int64_t kLeastCode = 127 + kLeastBoundedExponent;
    Value scales = b.bitcast(op.getScales(), b.getI8Type());
    return eachRun([&](ArrayRef<int64_t> run) {
      Value doublings = b.max(
          b.sub(b.zext(b.extract(scales, run[0]), b.getI32Type()), kLeastCode),
          0);
      // In this order, one shift brings four nibbles together.
      Value spread = b.bitAnd(
          codes->gather({run[0], run[2], run[1], run[3]}).move(b, 0, 0),
          everyLane(7));
      Value magnitudes =
          emitPureAsm(b, "prmt.b32 $0, $1, $2, $3;", "=r,r,r,r", b.getI32Type(),
                      {b.add(b.mul(doublings, kDoubleLow), kLeastLow),
                       b.add(b.mul(doublings, kDoubleHigh), kLeastHigh),
                       b.add(spread, b.shr(spread, 12))});
      return maskAndFlip(codes->gather(run).move(b, 3, 7), 0x80, magnitudes);
    });
  }

  /// `cvt` gives pairs of f16. Every FP8 value is the upper half of an f32 too.
  Value convertFp8() {
    codes.emplace(b, op.getInput());
    int64_t count = getLength(op.getInput());
    StringRef intrinsic = isa<Float8E5M2Type>(from)
                              ? "llvm.nvvm.e5m2x2.to.f16x2.rn"
                              : "llvm.nvvm.e4m3x2.to.f16x2.rn";
    SmallVector<Value> pairs;
    for (int64_t first = 0; first < count; first += 4) {
      Value word = codes->gather(listElements(first, 4)).move(b, 0, 0);
      for (Value half : getElements(
               b, b.reinterpret(fromElements(b, word), b.getI16Type()))) {
        Value pair = callIntrinsic(b, intrinsic,
                                   VectorType::get(2, b.getF16Type()), half);
        if (to.isBF16()) {
          Value wide =
              b.make<LLVM::FPExtOp>(withElement(pair, b.getF32Type()), pair);
          wide = b.bitcast(wide, b.getI32Type());
          pair = fromElements(b, permuteBytes(b, b.extract(wide, 0),
                                              b.extract(wide, 1), 0x7632));
        }
        pairs.push_back(b.reinterpret(pair, b.getI32Type()));
      }
    }
    return b.bitcast(
        b.slice(b.reinterpret(b.concat(pairs), b.getI16Type()), 0, count), to);
  }

  /// As an exponent, E8M0's least code would be zero, and its NaN infinite.
  Value powersToBf16() {
    int64_t fraction = Fields(to).fraction;
    Value values = each([&](PackedCodes lanes) {
      return b.bitAnd(lanes.move(b, 0, fraction), everyLane(0xFF << fraction));
    });
    if (op.getRaw())
      return values;
    values = b.make<arith::MaxNumFOp>(values,
                                      b.constant(values.getType(), 0x1p-127));
    return b.make<vector::FMAOp>(values, b.constant(values.getType(), 0.0),
                                 values);
  }

  DecodeOp op;
  Emitter b;
  Type from, to;
  int64_t bits, laneBits;
  std::optional<CodeGatherer> codes;
};

/// Each lane holds one entry of the table, which repeats across the warp. A
/// shuffle ignores the high bits of a lane's number, so a code needs no mask.
Value lookUpByShuffles(Emitter &b, LookupOp op) {
  Value entry;
  {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(&getRole(op).front());
    entry =
        selectEntries(b, getWarp().getLane(b), op.getTable(), b.getF32Type());
  }
  CodeGatherer codes(b, op.getCodes());
  return fromElements(
      b, llvm::map_to_vector(llvm::seq(getLength(op)), [&](int64_t i) -> Value {
        return b.make<NVVM::ShflOp>(
            entry.getType(), b.i32(-1), entry, codes.gather(i).move(b, 0, 0),
            b.i32(kWarpSize - 1), NVVM::ShflKind::idx, UnitAttr());
      }));
}

/// All the lanes of a warp read an MMA's operand together, and they go through
/// the tasks of any other kernel together.
bool isOfWholeWarp(LookupOp op) {
  if (auto tasks = dyn_cast<scf::ForOp>(op->getParentOp());
      tasks && tasks.getLowerBound().getDefiningOp<TaskRangeOp>())
    return !getSchedule(op).isMatmul();
  auto read = op.getCodes().getDefiningOp<ReadOp>();
  return read && read.getPosition().view.getScratch();
}

struct UnpackInRegisters : impl::UnpackInRegistersBase<UnpackInRegisters> {
  void runOnOperation() override {
    const Architecture *architecture = findArchitecture(getOperation());
    if (!architecture)
      return signalPassFailure();
    for (auto op : collect<DecodeOp>(getOperation())) {
      if (isTile(op)) {
        op.emitOpError("needs a fragment; run qnvidia-distribute first");
        return signalPassFailure();
      }
      replaceOp(op, Decoder(op).run(*architecture));
    }
    lowerEach<LookupOp>(getOperation(), [](Emitter &b, LookupOp op) {
      if (op.getType().getElementType().isF32() && isOfWholeWarp(op))
        replaceOp(op, lookUpByShuffles(b, op));
    });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile::nvidia
