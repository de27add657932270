// Where each GGUF type keeps its codes and its scales within a block.

#include "qgemm/Formats/Gguf.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"

using namespace mlir::qgemm;
using namespace mlir::qgemm::gguf;

using Fields = std::vector<Field>;

static constexpr std::string_view kUnsigned = " as unsigned";

/// `count` entries from `byte` on. Within each `run` of bytes, a byte holds
/// entries j, j + run, j + 2 run and so on, from its lowest bits up.
static Fields strided(int byte, int count, int width, int run, int place = 0) {
  Fields fields;
  for (int first = 0, perByte = 8 / width; first < count; first += run)
    fields.push_back({first, run, byte + first / (run * perByte) * run,
                      first / run % perByte * width, width, place});
  return fields;
}

static Fields operator+(Fields lhs, const Fields &rhs) {
  llvm::append_range(lhs, rhs);
  return lhs;
}

static Part codes(int bits, Fields fields,
                  std::string_view reading = kUnsigned) {
  return {"",   bits == 2 ? "i2" : "i4", bits, 1, reading,
          bits, std::move(fields)};
}

static Part highBits(int bits, Fields fields) {
  return {"high", bits == 1 ? "i1" : "i2", bits, 1, "",
          bits,   std::move(fields)};
}

/// 32 high bits that are in order already.
static Part highWord(int byte) {
  return {"high", "i1", 1, 1, "", 8, strided(byte, 4, 8, 4)};
}

static Part half(std::string_view keyword, int64_t columns, int byte) {
  return {keyword,
          "f16",
          16,
          columns,
          "",
          16,
          {{0, 1, byte, 0, 8}, {0, 1, byte + 1, 0, 8, 8}}};
}

/// A K-quant subtracts its minimums, and the clause adds them.
static Part negatedMinimum(int byte) {
  Part part = half("min", 256, byte);
  part.bias = 0x8000;
  return part;
}

static Part bytes(std::string_view keyword, int64_t columns, Fields fields,
                  int bias = 0) {
  return {keyword, "i8", 8, columns, "", 8, std::move(fields), bias};
}

static Part nibbles(std::string_view keyword, int shift) {
  return {keyword, "i4", 4, 16, kUnsigned, 4, {{0, 16, 0, shift, 4}}};
}

/// The scales and minimums of Q4_K and Q5_K, after their `codes`. Four of each
/// have a byte to themselves, whose spare bits go on top of the other four.
static std::vector<Part> withSixBitLevels(std::vector<Part> codes) {
  auto levels = [](int byte, int shift) -> Fields {
    return {{0, 4, byte, 0, 6}, {4, 4, 12, shift, 4}, {4, 4, byte, 6, 2, 4}};
  };
  codes.insert(codes.end(),
               {half("scale", 256, 0), bytes("scale", 32, levels(4, 0)),
                negatedMinimum(2), bytes("min", 32, levels(8, 4))});
  return codes;
}

static Part base3Codes() {
  Part part = codes(2, {});
  part.isBase3 = true;
  int first = 0, byte = 0;
  for (auto [run, digits] : {std::pair(32, 5), {16, 5}, {4, 4}}) {
    for (int digit = 0; digit < digits; ++digit, first += run)
      part.fields.push_back({first, run, byte, digit, 2});
    byte += run;
  }
  return part;
}

static std::vector<Type> describeTypes() {
  constexpr std::string_view kNonLinear =
      " table [-127.0, -104.0, -83.0, -65.0, -49.0, -35.0, -22.0, -10.0, 1.0, "
      "13.0, 25.0, 38.0, 53.0, 69.0, 89.0, 113.0]";
  auto nibblesAt = [](int byte) { return codes(4, strided(byte, 32, 4, 16)); };
  Part scale = half("scale", 32, 0), minimum = half("min", 32, 2);
  return {
      {"Q4_0", 32, 18, {nibblesAt(2), scale}, " zero 8"},
      {"Q4_1", 32, 20, {nibblesAt(4), scale, minimum}},
      {"Q5_0", 32, 22, {nibblesAt(6), highWord(2), scale}, " zero 16"},
      {"Q5_1", 32, 24, {nibblesAt(8), highWord(4), scale, minimum}},
      {"Q8_0",
       32,
       34,
       {{"", "i8", 8, 1, kUnsigned, 8, strided(2, 32, 8, 32), 128}, scale},
       " zero 128"},
      {"Q2_K",
       256,
       84,
       {codes(2, strided(16, 256, 2, 32)), half("scale", 256, 80),
        nibbles("scale", 0), negatedMinimum(82), nibbles("min", 4)}},
      {"Q3_K",
       256,
       110,
       {codes(2, strided(32, 256, 2, 32)), highBits(1, strided(0, 256, 1, 32)),
        half("scale", 256, 108),
        bytes("scale", 16, strided(96, 16, 4, 8) + strided(104, 16, 2, 4, 4),
              -32)},
       " zero 4"},
      {"Q4_K", 256, 144, withSixBitLevels({codes(4, strided(16, 256, 4, 32))})},
      {"Q5_K", 256, 176,
       withSixBitLevels({codes(4, strided(48, 256, 4, 32)),
                         highBits(1, strided(16, 256, 1, 32))})},
      {"Q6_K",
       256,
       210,
       {codes(4, strided(0, 256, 4, 64)), highBits(2, strided(128, 256, 2, 32)),
        half("scale", 256, 208), bytes("scale", 16, strided(192, 16, 8, 16))},
       " zero 32"},
      {"IQ4_NL",
       32,
       18,
       {codes(4, strided(2, 32, 4, 16), ""), scale},
       kNonLinear},
      {"IQ4_XS",
       256,
       136,
       {codes(4, strided(8, 256, 4, 16), ""), half("scale", 256, 0),
        bytes("scale", 32, strided(4, 8, 4, 1) + strided(2, 8, 2, 1, 4), -32)},
       kNonLinear},
      {"TQ1_0", 256, 54, {base3Codes(), half("scale", 256, 52)}, " zero 1"},
      {"TQ2_0",
       256,
       66,
       {codes(2, strided(0, 256, 2, 32)), half("scale", 256, 64)},
       " zero 1"},
      {"MXFP4",
       32,
       17,
       {{"", "f4E2M1FN", 4, 1, "", 4, strided(1, 32, 4, 16)},
        {"scale", "f8E8M0FNU", 8, 32, "", 8, strided(0, 1, 8, 1)}}}};
}

std::span<const Type> gguf::getTypes() {
  static const auto *types = new auto(describeTypes());
  return *types;
}

const Type *gguf::findType(std::string_view name) {
  for (const Type &type : getTypes())
    if (llvm::StringRef(type.name).equals_insensitive(name))
      return &type;
  return nullptr;
}
