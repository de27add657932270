// Moves, loads and stores, and the conversions of addresses.

#include "../Decoder.h"
#include "llvm/Support/Endian.h"

#include <cstring>

namespace mlir::qgemm::simulator {
namespace {

using U64 = uint64_t;

Action decodeMove(Decoder &d) {
  Type type = d.needType();
  ArrayRef<Register> to = d.needVector(), from = d.needVector();
  d.require((to.size() == 1 || from.size() == 1) &&
            type.bits % (to.size() * from.size()) == 0);
  if (to.size() == from.size())
    d.instruction.kind = Instruction::Kind::Copy;
  Type part{.bits = static_cast<uint8_t>(type.bits / from.size())};
  return [=](Warp &warp, Mask lanes) {
    for (unsigned lane : Lanes{lanes}) {
      U64 whole = 0;
      for (size_t i = 0; i < from.size(); ++i)
        whole |= part.truncate(warp[from[i]][lane]) << i * part.bits;
      for (size_t i = 0; i < to.size(); ++i)
        warp[to[i]][lane] = whole >> i * (type.bits / to.size());
    }
  };
}

template <bool isStore>
Action decodeAccess(Decoder &d) {
  constexpr size_t kMostBytes = 32;
  // The strong forms could synchronize, and are not known.
  d.ignore({"weak", "nc", "ca", "cg", "cs", "wb", "L1::evict_first",
            "L1::evict_last", "L1::no_allocate", "L2::128B", "L2::256B"});
  d.ignoreCachePolicy();
  Space space = d.takeSpace();
  size_t count = std::max(d.takeNumber("v"), 1U);
  Type type = d.needType();
  size_t each = type.getBytes(), bytes = count * each;
  d.require(std::has_single_bit(bytes) && bytes <= kMostBytes &&
            type.count == 1);
  Address address = isStore ? d.needAddress() : Address();
  ArrayRef<Register> values = d.needVector(count);
  if (!isStore)
    address = d.needAddress();
  return [=](Warp &warp, Mask lanes) {
    // With room to copy whole registers.
    uint8_t data[kMostBytes + sizeof(U64)] = {};
    for (unsigned lane : Lanes{lanes}) {
      if (!isStore)
        warp.load(lane, space, address.in(warp, lane), {data, bytes});
      for (size_t i = 0; i < count; ++i) {
        U64 &value = warp[values[i]][lane];
        if (isStore)
          llvm::support::endian::write64le(data + i * each, value);
        else
          value = type.extend(llvm::support::endian::read64le(data + i * each));
      }
      if (isStore)
        warp.store(lane, space, address.in(warp, lane), {data, bytes});
    }
  };
}

/// Each of the first 8, 16 or 32 lanes gives the address of a row of an 8x8
/// matrix. Lane `l` has the elements 2 * (l % 4) and the next, of row l / 4.
template <bool isStore>
Action decodeMatrixAccess(Decoder &d) {
  d.needWholeWarp();
  d.need({"m8n8", "b16"});
  Space space = d.takeSpace();
  unsigned count = 1U << d.needAny({"x1", "x2", "x4"});
  bool transposes = d.take("trans");
  Address address = isStore ? d.needAddress() : Address();
  ArrayRef<Register> values = d.needVector(count);
  if (!isStore)
    address = d.needAddress();
  return [=](Warp &warp, Mask) {
    std::array<uint8_t *, kWarpSize> rows = {};
    for (unsigned lane = 0; lane < 8 * count; ++lane) {
      SharedSpan row =
          warp.findShared(lane, space, address.in(warp, lane), 16, 16);
      if (!row)
        return;
      warp.access(lane, row, isStore, warp.clocks.getEpoch(lane));
      rows[lane] = row.getData();
    }
    for (unsigned matrix = 0; matrix < count; ++matrix) {
      for (unsigned lane = 0; lane < kWarpSize; ++lane) {
        for (unsigned half : {0, 1}) {
          unsigned row = lane / 4, column = lane % 4 * 2 + half;
          if (transposes)
            std::swap(row, column);
          uint8_t *element = rows[8 * matrix + row] + 2 * column;
          auto *held =
              reinterpret_cast<uint8_t *>(&warp[values[matrix]][lane]) +
              2 * half;
          std::memcpy(isStore ? element : held, isStore ? held : element, 2);
        }
      }
    }
  };
}

Action decodeConvertAddress(Decoder &d) {
  bool isFromGeneric = d.take("to");
  U64 window = getWindow(d.takeSpace());
  d.need({"u64"});
  return forEachLane(d, 1, [=](U64 a, U64, U64) {
    return isFromGeneric ? a - window : a + window;
  });
}

Action decodeMapAddress(Decoder &d) {
  d.take("shared::cluster");
  d.needAny({"u32", "u64"});
  return forEachLane(d, 2, [](U64 address, U64 rank, U64) {
    constexpr U64 kRanks = 0xFF;
    U64 field = std::min<U64>(static_cast<uint32_t>(rank) + U64{1}, kRanks);
    return (address & ~(kRanks << kSharedAddressBits)) |
           field << kSharedAddressBits;
  });
}

Action decodePrefetch(Decoder &d) {
  d.takeSpace();
  d.needAny({"L1", "L2", "tensormap"});
  d.needAddress();
  return doNothing;
}

/// A policy only steers the cache.
Action decodeCreatePolicy(Decoder &d) {
  d.need({"fractional", "b64"});
  d.needAny({"L2::evict_first", "L2::evict_last", "L2::evict_normal"});
  return forEachLane(d, 1, [](U64, U64, U64) { return 0; });
}

} // namespace

ArrayRef<Opcode> getMoveOpcodes() {
  static constexpr Opcode kOpcodes[] = {{"mov", decodeMove},
                                        {"ld", decodeAccess<false>},
                                        {"st", decodeAccess<true>},
                                        {"ldmatrix", decodeMatrixAccess<false>},
                                        {"stmatrix", decodeMatrixAccess<true>},
                                        {"cvta", decodeConvertAddress},
                                        {"mapa", decodeMapAddress},
                                        {"prefetch", decodePrefetch},
                                        {"createpolicy", decodeCreatePolicy}};
  return kOpcodes;
}

} // namespace mlir::qgemm::simulator
