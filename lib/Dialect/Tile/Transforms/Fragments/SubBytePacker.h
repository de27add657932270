// Unpacks elements narrower than a byte from the bytes of a Footprint, and
// packs them into those. An unpacked element is in the low bits of a byte of
// its own.

#ifndef QGEMM_LIB_DIALECT_TILE_TRANSFORMS_FRAGMENTS_SUBBYTEPACKER_H
#define QGEMM_LIB_DIALECT_TILE_TRANSFORMS_FRAGMENTS_SUBBYTEPACKER_H

#include "qgemm/Dialect/Tile/Transforms/Footprint.h"

namespace mlir::qgemm::tile {

class SubBytePacker {
public:
  SubBytePacker(Emitter &b, unsigned bits, bool isGpu)
      : b(b), bits(bits), unit(b.getIntegerType(std::max(bits, 8U))),
        isGpu(isGpu) {}

  IntegerType getUnit() const { return unit; }
  bool mayStraddle() const { return unit.getWidth() % bits != 0; }

  /// The elements that start `shifts` bits into `low`, and may end in `high`.
  Value shiftOut(Value low, Value high, Value shifts);
  Value unpack(const Footprint &footprint, Value units);
  Value pack(const Footprint &footprint, Value codes);

private:
  /// A GPU has no byte lanes, so it builds whole registers. Null unless the
  /// elements fill those in order.
  Value packWords(const Footprint &footprint, Value codes);

  Emitter &b;
  unsigned bits;
  IntegerType unit;
  bool isGpu;
};

} // namespace mlir::qgemm::tile

#endif // QGEMM_LIB_DIALECT_TILE_TRANSFORMS_FRAGMENTS_SUBBYTEPACKER_H
