// Finds narrow elements in the 32-bit words that were loaded, and lines them up
// in one register. A lane here is an 8- or 16-bit part of a register, and not a
// thread.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_PACKEDCODES_H
#define QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_PACKEDCODES_H

#include "qgemm/Dialect/Tile/Transforms/AddressGenerator.h"

#include <map>

namespace mlir::qgemm::tile::nvidia {

/// A register of equal lanes, each with a code at bit `shift`. Its other bits
/// may hold anything.
struct PackedCodes {
  /// With each code's bit `from` at the lane's bit `to`.
  Value move(Emitter &b, int64_t from, int64_t to) const;

  Value word;
  int64_t shift;
};

/// PTX's `prmt`.
Value permuteBytes(Emitter &b, Value low, Value high, int64_t selector);

class CodeGatherer {
public:
  /// If `codes` is a read of shared memory, this reads its bytes instead.
  CodeGatherer(Emitter &b, Value codes);

  /// For one, two or four of the codes.
  PackedCodes gather(ArrayRef<int64_t> elements);

private:
  static constexpr int64_t kNone = -1;
  using Bytes = std::array<int64_t, 4>;
  /// A register, and the numbers of the bytes in it.
  struct Word {
    Value value;
    Bytes bytes;
  };

  bool tryToRead(ReadOp read);
  bool tryToReadWord(const AddressGenerator &addresses, Point distance,
                     int64_t byte);
  void addWords(Value vector, int64_t firstByte);
  std::optional<PackedCodes> findLinedUp(ArrayRef<int64_t> elements);
  Value collect(Bytes bytes);

  Emitter &b;
  int64_t bits, byteCount = 0;
  SmallVector<Word> words;
  std::map<Point, size_t> wordAt;
  /// For each code, the byte and the bit where it starts.
  SmallVector<int64_t> byteOf, shiftOf;
};

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_PACKEDCODES_H
