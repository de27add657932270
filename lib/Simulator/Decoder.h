// Turns a statement into an Instruction. The function for its opcode takes the
// modifiers and operands that it implements. If any is left over or missing,
// the simulator does not know the instruction.

#ifndef QGEMM_LIB_SIMULATOR_DECODER_H
#define QGEMM_LIB_SIMULATOR_DECODER_H

#include "Cluster.h"
#include "Types.h"

namespace mlir::qgemm::simulator {

struct Address {
  uint64_t in(Warp &warp, unsigned lane) const {
    return warp[base][lane] + offset;
  }

  Register base = kSink;
  int64_t offset = 0;
  /// Of a tensor copy.
  ArrayRef<Register> coordinates;
};

class Decoder {
public:
  Decoder(const Statement &statement, StringRef modifiers);

  bool take(StringRef modifier);
  /// The index of the first of these that it has, or -1.
  int takeAny(std::initializer_list<StringRef> choices);
  /// The same, where one must be there.
  int needAny(std::initializer_list<StringRef> choices);
  void need(std::initializer_list<StringRef> modifiers);
  /// For those that are hints, or that change nothing in the simulator.
  void ignore(std::initializer_list<StringRef> modifiers);
  /// The number in a modifier such as `x4` or `2d`, or else 0.
  unsigned takeNumber(StringRef before, StringRef after = "");
  /// The M, N and K of a modifier such as `m16n8k32`.
  std::array<unsigned, 3> needShape();
  /// The first of the types that are left.
  Type needType();
  Space takeSpace();

  /// Operands are taken from left to right.
  bool hasOperand() const { return !operands.empty(); }
  bool isNext(Operand::Kind kind) const {
    return hasOperand() && operands.front().kind == kind;
  }
  Register needValue();
  int64_t needConstant();
  /// A vector, or a lone value. A `count` of 0 allows any.
  ArrayRef<Register> needVector(size_t count = 0);
  Address needAddress(size_t coordinates = 0);
  void needLabel() { next(Operand::Kind::Label); }
  /// The operand of `.L2::cache_hint`, if it has that.
  void ignoreCachePolicy();

  /// Makes the lanes of `members` wait for each other before the instruction.
  void converge(Register members = kAllOnes) { instruction.members = members; }
  /// For `.sync.aligned`.
  void needWholeWarp();
  /// Refuses the instruction unless `condition` holds.
  void require(bool condition) { isValid &= condition; }
  bool isComplete() const {
    return isValid && modifiers.empty() && operands.empty();
  }

  Instruction instruction;

private:
  const Operand &next(Operand::Kind kind);

  SmallVector<StringRef, 8> modifiers;
  ArrayRef<Operand> operands;
  bool isValid = true;
};

struct Opcode {
  /// The first of a statement's words. Several entries may match.
  llvm::StringLiteral name;
  Action (*decode)(Decoder &);
};

ArrayRef<Opcode> getAsyncCopyOpcodes(), getAtomicOpcodes(), getBarrierOpcodes(),
    getBulkCopyOpcodes(), getFloatOpcodes(), getIntegerOpcodes(),
    getMBarrierOpcodes(), getMmaSyncOpcodes(), getMoveOpcodes(),
    getControlOpcodes(), getTcgen05Opcodes(), getTcgen05MmaOpcodes(),
    getWgmmaOpcodes();

inline void doNothing(Warp &, Mask) {}

/// `d = compute(a, b, c)` in each lane, of which the last may be left out.
template <typename Compute>
Action forEachLane(Decoder &decoder, unsigned sources, Compute compute) {
  std::array<Register, 4> at = {};
  for (unsigned i = 0; i <= sources; ++i)
    at[i] = decoder.needValue();
  return [at, compute](Warp &warp, Mask lanes) {
    uint64_t *d = warp[at[0]], *a = warp[at[1]], *b = warp[at[2]],
             *c = warp[at[3]];
    for (unsigned lane : Lanes{lanes})
      d[lane] = compute(a[lane], b[lane], c[lane]);
  };
}

/// The same for each element of a type such as `f16x2`.
template <typename Compute>
Action forEachElement(Decoder &decoder, Type type, unsigned sources,
                      Compute compute) {
  return forEachLane(decoder, sources, [=](uint64_t a, uint64_t b, uint64_t c) {
    uint64_t result = 0;
    for (unsigned at = 0; at < type.bits * type.count; at += type.bits)
      result |= type.truncate(compute(a >> at, b >> at, c >> at)) << at;
    return result;
  });
}

} // namespace mlir::qgemm::simulator

#endif // QGEMM_LIB_SIMULATOR_DECODER_H
