// Takes GGUF's blocks apart, and puts them together again.

#include "qgemm/Formats/Gguf.h"

#include <algorithm>
#include <array>
#include <cstring>

using namespace mlir::qgemm;
using namespace mlir::qgemm::gguf;

static constexpr int kMostEntries = 256;
static constexpr std::array<int, 5> kPowersOf3 = {1, 3, 9, 27, 81};

/// The entries of one part of one block.
template <int Bits>
using Entries =
    std::array<std::conditional_t<(Bits > 8), uint16_t, uint8_t>, kMostEntries>;

/// Calls `visit` with `bits` as a constant, so that its loops are vectorized.
template <typename Visit>
static void withConstant(int bits, Visit visit) {
  auto tryEach = [&]<int... Bits>(std::integer_sequence<int, Bits...>) {
    ((bits == Bits ? visit(std::integral_constant<int, Bits>()) : void()), ...);
  };
  tryEach(std::integer_sequence<int, 1, 2, 4, 8, 16>());
}

template <int Bits>
static void splitBlock(const Part &part, const uint8_t *block, int64_t bytes,
                       uint8_t *__restrict to) {
  Entries<Bits> entries;
  std::fill_n(entries.begin(), bytes * 8 / Bits, part.bias);
  for (auto [first, count, byte, shift, width, place] : part.fields) {
    const uint8_t *from = block + byte;
    auto *own = entries.data() + first;
    if (part.isBase3)
      for (int i = 0; i < count; ++i)
        own[i] = static_cast<uint8_t>(from[i] * kPowersOf3[shift]) * 3 >> 8;
    else
      for (int i = 0; i < count; ++i)
        own[i] += (from[i] >> shift & ((1 << width) - 1)) << place;
  }
  if constexpr (Bits >= 8) {
    std::memcpy(to, entries.data(), bytes);
  } else {
    for (int64_t i = 0; i < bytes; ++i) {
      uint8_t packed = 0;
      for (int j = 0; j < 8 / Bits; ++j)
        packed |= entries[i * (8 / Bits) + j] << j * Bits;
      to[i] = packed;
    }
  }
}

/// The block's bits of this part must be zero.
template <int Bits>
static void joinBlock(const Part &part, const uint8_t *from, int64_t bytes,
                      uint8_t *block) {
  Entries<Bits> entries;
  if constexpr (Bits >= 8) {
    std::memcpy(entries.data(), from, bytes);
  } else {
    for (int64_t i = 0; i < bytes * 8 / Bits; ++i)
      entries[i] = from[i * Bits / 8] >> i * Bits % 8 & ((1 << Bits) - 1);
  }
  for (auto [first, count, byte, shift, width, place] : part.fields) {
    for (int i = 0; i < count; ++i) {
      int value =
          (entries[first + i] - part.bias) >> place & ((1 << width) - 1);
      block[byte + i] +=
          part.isBase3 ? value * kPowersOf3[4 - shift] : value << shift;
    }
  }
  // Five digits count in 243ths, and a byte in 256ths.
  for (const Field &field : part.fields)
    if (part.isBase3 && field.shift == 0)
      for (uint8_t &byte : std::span(block + field.byte, field.count))
        byte = (byte * 256 + 242) / 243;
}

void gguf::split(const Type &type, const uint8_t *blocks, int64_t count,
                 std::span<uint8_t *const> parts) {
  for (size_t number = 0; number < parts.size(); ++number) {
    const Part &part = type.parts[number];
    int64_t bytes = type.countBytes(part);
    withConstant(part.entryBits, [&](auto bits) {
      for (int64_t i = 0; i < count; ++i)
        splitBlock<bits>(part, blocks + i * type.blockBytes, bytes,
                         parts[number] + i * bytes);
    });
  }
}

void gguf::join(const Type &type, std::span<uint8_t *const> parts,
                int64_t count, uint8_t *blocks) {
  std::fill_n(blocks, count * type.blockBytes, 0);
  for (size_t number = 0; number < parts.size(); ++number) {
    const Part &part = type.parts[number];
    int64_t bytes = type.countBytes(part);
    withConstant(part.entryBits, [&](auto bits) {
      for (int64_t i = 0; i < count; ++i)
        joinBlock<bits>(part, parts[number] + i * bytes, bytes,
                        blocks + i * type.blockBytes);
    });
  }
}
