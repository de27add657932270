// GGUF's quantized types. A block interleaves its codes with its scales, so it
// is taken apart into the row-major matrices of an operand clause.

#ifndef QGEMM_FORMATS_GGUF_H
#define QGEMM_FORMATS_GGUF_H

#include "qgemm/Runtime/Runtime.h"

#include <span>
#include <string_view>
#include <vector>

namespace mlir::qgemm::gguf {

/// The same bits of `count` neighbouring bytes of a block. They go into as many
/// neighbouring entries of a part, at the bit `place`.
struct Field {
  int first, count, byte, shift, width, place = 0;
};

/// One matrix of a clause.
struct Part {
  /// Its keyword in the clause, which is empty for the data.
  std::string_view keyword;
  /// As IR spells it, and its width.
  std::string_view element;
  int bits;
  /// The columns that share an element.
  int64_t columns;
  /// What follows its type in the clause, before any block.
  std::string_view reading;

  /// An entry is one element, or a whole byte of them.
  int entryBits;
  std::vector<Field> fields;
  /// Added to each entry, modulo its width.
  int bias = 0;
  /// Whether each field is digit number `shift` of a fraction in base 3.
  bool isBase3 = false;
};

struct Type {
  /// As the `gguf` package spells it.
  std::string_view name;
  int64_t blockColumns, blockBytes;
  /// In the clause's order.
  std::vector<Part> parts;
  /// What the clause has between the codes and the scales.
  std::string_view decoding;

  /// The bytes that a part has for each block.
  int64_t countBytes(const Part &part) const {
    return blockColumns / part.columns * part.bits / 8;
  }
};

QGEMM_EXPORT std::span<const Type> getTypes();
/// Null if there is none of that name. Case does not matter.
QGEMM_EXPORT const Type *findType(std::string_view name);

/// Takes `count` blocks apart, into one array for each part.
QGEMM_EXPORT void split(const Type &type, const uint8_t *blocks, int64_t count,
                        std::span<uint8_t *const> parts);
/// The inverse.
QGEMM_EXPORT void join(const Type &type, std::span<uint8_t *const> parts,
                       int64_t count, uint8_t *blocks);

} // namespace mlir::qgemm::gguf

#endif // QGEMM_FORMATS_GGUF_H
