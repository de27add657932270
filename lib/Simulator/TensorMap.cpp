// The rules are those of cuTensorMapEncodeTiled.

#include "qgemm/Simulator/Simulator.h"

#include <bit>
#include <cstring>

using namespace mlir::qgemm::simulator;

namespace {
struct Encoded {
  static constexpr uint64_t kTag = 0x70614D726F736E54;
  uint64_t tag;
  TensorMap map;
};
static_assert(sizeof(Encoded) <= TensorMap::kBytes);
} // namespace

/// The rule that it breaks, or null.
static const char *findBrokenRule(const TensorMap &map) {
  if (map.rank < 1 || map.rank > TensorMap::kMaxRank)
    return "a rank from 1 to 5";
  if (!std::has_single_bit(map.elementBytes) || map.elementBytes > 8)
    return "elements of 1, 2, 4 or 8 bytes";
  if (map.address % 16)
    return "an address that is a multiple of 16";
  for (unsigned axis = 0; axis < map.rank; ++axis) {
    if (map.shape[axis] < 1 || map.shape[axis] > uint64_t{1} << 32)
      return "sizes from 1 to 2^32";
    if (map.box[axis] < 1 || map.box[axis] > 256)
      return "a box with sizes from 1 to 256";
    if (axis > 0 && (map.strides[axis - 1] % 16 || map.strides[axis - 1] >> 40))
      return "strides that are multiples of 16, and below 2^40";
  }
  uint32_t rowBytes = map.box[0] * map.elementBytes;
  if (rowBytes % 16)
    return "a box whose rows are multiples of 16 bytes";
  // The driver takes shorter rows too, but the manual gives no layout for them.
  if (map.swizzleBytes &&
      (rowBytes != map.swizzleBytes ||
       !llvm::is_contained({32U, 64U, 128U}, map.swizzleBytes)))
    return "a box whose rows fill its swizzle of 32, 64 or 128 bytes";
  return nullptr;
}

llvm::Error TensorMap::encode(void *map) const {
  if (const char *rule = findBrokenRule(*this))
    return llvm::make_error<Fault>("a tensor map needs " + llvm::Twine(rule));
  Encoded encoded{Encoded::kTag, *this};
  std::memset(map, 0, kBytes);
  std::memcpy(map, &encoded, sizeof(encoded));
  return llvm::Error::success();
}

std::optional<TensorMap> TensorMap::decode(const void *map) {
  Encoded encoded;
  std::memcpy(&encoded, map, sizeof(encoded));
  if (encoded.tag != Encoded::kTag || findBrokenRule(encoded.map))
    return std::nullopt;
  return encoded.map;
}
