// Branches, and the instructions in which a warp's lanes exchange registers.
// None of them orders accesses to memory.

#include "../Decoder.h"

namespace mlir::qgemm::simulator {
namespace {

using Values = std::array<uint32_t, kWarpSize>;

/// A copy, since the result may be the same register.
Values read(Warp &warp, Register source) {
  Values values;
  std::copy_n(warp[source], kWarpSize, values.begin());
  return values;
}

Register needMembers(Decoder &d) {
  d.need({"sync"});
  Register members = d.needValue();
  d.converge(members);
  return members;
}

Action decodeShuffle(Decoder &d) {
  enum { Up, Down, Butterfly, Index };
  int mode = d.needAny({"up", "down", "bfly", "idx"});
  d.need({"b32"});
  ArrayRef<Register> results = d.needVector();
  d.require(results.size() <= 2);
  Register a = d.needValue(), b = d.needValue(), c = d.needValue();
  needMembers(d);
  return [=](Warp &warp, Mask lanes) {
    Values values = read(warp, a);
    for (int lane : Lanes{lanes}) {
      int given = warp[b][lane] % 32, clamp = warp[c][lane] % 32,
          segment = (warp[c][lane] >> 8) % 32;
      int limit = (lane & segment) | (clamp & ~segment);
      int source = mode == Up          ? lane - given
                   : mode == Down      ? lane + given
                   : mode == Butterfly ? lane ^ given
                                       : (lane & segment) | (given & ~segment);
      bool isInRange = mode == Up ? source >= limit : source <= limit;
      if (isInRange && !(lanes >> source & 1))
        return warp.fail(lane, "a shuffle reads a lane that takes no part");
      warp[results[0]][lane] = values[isInRange ? source : lane];
      if (results.size() == 2)
        warp[results[1]][lane] = isInRange;
    }
  };
}

Action decodeReduce(Decoder &d) {
  int kind = d.needAny({"add", "min", "max", "and", "or", "xor"});
  Type type = d.needType();
  d.require(!type.isFloat() && type.bits == 32);
  Register to = d.needValue(), from = d.needValue(), members = needMembers(d);
  return [=](Warp &warp, Mask lanes) {
    Values values = read(warp, from);
    for (unsigned lane : Lanes{lanes}) {
      std::optional<int64_t> total;
      for (unsigned other :
           Lanes{static_cast<Mask>(warp[members][lane] & lanes)}) {
        int64_t a = type.extend(values[other]), b = total.value_or(0);
        int64_t both[] = {a + b, std::min(a, b), std::max(a, b),
                          a & b, a | b,          a ^ b};
        total = total ? both[kind] : a;
      }
      warp[to][lane] = *total;
    }
  };
}

Action decodeElect(Decoder &d) {
  ArrayRef<Register> results = d.needVector(2);
  Register members = needMembers(d);
  return [=](Warp &warp, Mask lanes) {
    for (unsigned lane : Lanes{lanes}) {
      unsigned leader = *Lanes{static_cast<Mask>(warp[members][lane] & lanes)};
      warp[results[0]][lane] = leader;
      warp[results[1]][lane] = lane == leader;
    }
  };
}

Action decodeBranch(Decoder &d) {
  d.take("uni");
  d.needLabel();
  d.instruction.kind = Instruction::Kind::Branch;
  return doNothing;
}

Action decodeExit(Decoder &d) {
  d.instruction.kind = Instruction::Kind::Exit;
  return doNothing;
}

Action decodeTrap(Decoder &) {
  return [](Warp &warp, Mask lanes) { warp.fail(*Lanes{lanes}, "trap"); };
}

/// Registers are virtual here, so their pool is not modelled.
Action decodeSetMaxRegisters(Decoder &d) {
  d.needAny({"inc", "dec"});
  d.need({"u32"});
  d.needWholeWarp();
  d.needConstant();
  return doNothing;
}

Action decodeEvent(Decoder &d) {
  d.take("mask");
  d.needConstant();
  return doNothing;
}

} // namespace

ArrayRef<Opcode> getControlOpcodes() {
  static constexpr Opcode kOpcodes[] = {
      {"shfl", decodeShuffle}, {"redux", decodeReduce},
      {"elect", decodeElect},  {"bra", decodeBranch},
      {"ret", decodeExit},     {"exit", decodeExit},
      {"trap", decodeTrap},    {"setmaxnreg", decodeSetMaxRegisters},
      {"pmevent", decodeEvent}};
  return kOpcodes;
}

} // namespace mlir::qgemm::simulator
