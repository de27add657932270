#include "Kernels.h"

#include <algorithm>
#include <map>
#include <sstream>
#include <utility>

using namespace mlir::qgemm;
using namespace mlir::qgemm::ggml;

static constexpr std::string_view kTarget = "cpu";

template <typename... Pieces>
static std::string join(const Pieces &...pieces) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  (text << ... << pieces);
  return text.str();
}

static int64_t divideUp(int64_t size, int64_t step) {
  return (size + step - 1) / step;
}

/// Parts of 16 bits cross a function's boundary as they are, and others as
/// bytes.
static int64_t getUnitBytes(const gguf::Part &part) {
  return std::max(part.bits / 8, 1);
}

Kernels &Kernels::get(const gguf::Type &type, int64_t rows, int64_t columns) {
  static std::mutex mutex;
  static auto *known =
      new std::map<std::tuple<const gguf::Type *, int64_t, int64_t>, Kernels>;
  std::scoped_lock lock(mutex);
  return known->try_emplace({&type, rows, columns}, type, rows, columns)
      .first->second;
}

Kernels::Kernels(const gguf::Type &type, int64_t rows, int64_t columns)
    : type(type), rows(rows), columns(columns) {
  for (const gguf::Part &part : type.parts) {
    // Levels of whole bytes are laid out as a matrix of f32 weights would be.
    bool isLevel = part.columns > 1 && part.bits >= 8;
    bindings::PackedStorage storage;
    failure = bindings::findPackedStorage(
        kTarget, 0, isLevel ? "f32" : part.element, "signed", kBandRows,
        columns / part.columns, storage);
    if (failure)
      return;
    int64_t panelBytes =
        isLevel ? storage.rowBytes * part.bits / 32 : storage.rowBytes;
    parts.push_back({part, storage.layout, bytes, storage.rows * panelBytes,
                     kBandRows / storage.rows, panelBytes});
    bytes +=
        divideUp(divideUp(rows, kBandRows) * parts.back().bandBytes, 64) * 64;
  }
}

std::string Kernels::spellMatrix(const Part &part, int64_t height) const {
  return join("tensor<", height, 'x', columns / part.part.columns, 'x',
              part.part.element, '>');
}

QGemmTensor Kernels::describe(const Part &part, const uint8_t *data,
                              int64_t height, bool isPacked) const {
  int64_t rowBytes = columns / type.blockColumns * type.countBytes(part.part);
  int64_t length =
      (isPacked ? part.panelBytes : rowBytes) / getUnitBytes(part.part);
  return {const_cast<uint8_t *>(data),
          {isPacked ? divideUp(height, part.panelRows) : height, length},
          {length, 1}};
}

std::string Kernels::spellStorage(const Part &part, int64_t height,
                                  bool isPacked) const {
  QGemmTensor storage = describe(part, nullptr, height, isPacked);
  return join("tensor<", storage.shape[0], 'x', storage.shape[1], 'x',
              part.part.bits > 8 ? part.part.element : "i8", '>');
}

static std::string spellLayout(const std::string &layout, bool isPacked) {
  return isPacked ? " as #qgemm.layout<(r, c) -> " + layout + ">" : "";
}

std::string Kernels::writeRepack(bool packs) const {
  std::string arguments, body, results, types;
  for (size_t i = 0; i < parts.size(); ++i) {
    const Part &part = parts[i];
    std::string from = spellStorage(part, kBandRows, !packs),
                to = spellStorage(part, kBandRows, packs),
                matrix = spellMatrix(part, kBandRows), comma = i ? ", " : "";
    arguments += join(comma, "%from", i, ": ", from);
    body += join("  %part", i, " = qgemm.unpack %from", i, " : ", from,
                 spellLayout(part.layout, !packs), " -> ", matrix, "\n  %to", i,
                 " = qgemm.pack %part", i, " : ", matrix,
                 spellLayout(part.layout, packs), " -> ", to, '\n');
    results += join(comma, "%to", i);
    types += comma + to;
  }
  return join("func.func @repack(", arguments, ") -> (", types, ") {\n", body,
              "  return ", results, " : ", types, "\n}\n");
}

std::string Kernels::writeMultiply() const {
  std::string arguments, body, clause;
  bool isDecoded = false;
  int64_t block = type.blockColumns;
  for (size_t i = 0; i < parts.size(); ++i) {
    const gguf::Part &part = parts[i].part;
    std::string storage = spellStorage(parts[i], rows, true),
                matrix = spellMatrix(parts[i], rows);
    arguments += join(", %stored", i, ": ", storage);
    body += join("  %part", i, " = qgemm.unpack %stored", i, " : ", storage,
                 spellLayout(parts[i].layout, true), " -> ", matrix, '\n');
    if (part.columns > 1 && !std::exchange(isDecoded, true))
      clause += type.decoding;
    clause += join(' ', part.keyword, " %part", i, " : ", matrix, part.reading);
    if (part.columns > 1)
      clause += join(" per 1x", part.columns);
  }
  // The activations' blocks are as long as the weights', as they are in ggml.
  std::string x = join("tensor<?x", columns, "xf32>"),
              y = join("tensor<?x", rows, "xf32>"),
              scales = join("tensor<?x", columns / block, "xf32>"),
              codes = join("tensor<?x", columns,
                           "xi8> scale %scales : ", scales, " per 1x", block);
  return join("func.func @mul_mat(%x: ", x, arguments, ") -> ", y, " {\n", body,
              "  %scales = qgemm.find_scale ratio %x per 1x", block,
              " largest 127.0 if_zero 1.0 : ", x, " -> ", scales,
              "\n  %codes = qgemm.quantize %x : ", x, " to(", codes, ")\n",
              "  %axis = arith.constant 0 : index\n",
              "  %count = tensor.dim %x, %axis : ", x,
              "\n  %zero = arith.constant 0.0 : f32\n",
              "  %zeros = tensor.splat %zero[%count] : ", y,
              "\n  %y = qgemm.matmul lhs(%codes : ", codes, ") rhs(", clause,
              ") into %zeros : ", y, "\n  return %y : ", y, "\n}\n");
}

/// `write` gives the function's text.
template <typename Lazy, typename Write>
static Failure compileOnce(Lazy &lazy, const Failure &earlier, Write write) {
  std::call_once(lazy.once, [&] {
    lazy.failure =
        earlier ? earlier
                : bindings::compile(write(), "", kTarget, "", 0, lazy.function);
  });
  return lazy.failure;
}

/// `tensors` has the results too.
static Failure launch(const bindings::Function &function,
                      std::span<QGemmTensor> tensors) {
  struct alignas(QGEMM_WORKSPACE_ALIGNMENT) Line {
    char bytes[QGEMM_WORKSPACE_ALIGNMENT];
  };
  thread_local std::vector<Line> workspace;
  // A query overwrites the results' shapes.
  std::vector<QGemmTensor> asked(tensors.begin(), tensors.end());
  QGemmCall call{.tensors = asked.data(), .isQuery = 1};
  if (Failure failure = bindings::call(function, call))
    return failure;
  workspace.resize(std::max<size_t>(
      workspace.size(), divideUp(call.workspaceBytes, sizeof(Line))));
  call = {tensors.data(), workspace.data(), call.workspaceBytes};
  return bindings::call(function, call);
}

Failure Kernels::repack(bool packs, uint8_t *blocks, uint8_t *packed) {
  Lazy &lazy = packs ? packer : unpacker;
  if (Failure error =
          compileOnce(lazy, failure, [&] { return writeRepack(packs); }))
    return error;

  std::mutex mutex;
  Failure firstError;
  int64_t perRow = columns / type.blockColumns;
  auto repackBands = [&](int64_t first, int64_t end) {
    std::vector<std::vector<uint8_t>> buffers;
    std::vector<uint8_t *> plain;
    plain.reserve(parts.size());
    for (const Part &part : parts)
      plain.push_back(
          buffers.emplace_back(kBandRows * perRow * type.countBytes(part.part))
              .data());
    for (int64_t band = first; band < end; ++band) {
      uint8_t *own = blocks + band * kBandRows * perRow * type.blockBytes;
      int64_t count = std::min(kBandRows, rows - band * kBandRows) * perRow;
      std::vector<QGemmTensor> tensors;
      for (bool isPacked : {!packs, packs})
        for (size_t i = 0; i < parts.size(); ++i)
          tensors.push_back(describe(parts[i],
                                     isPacked ? packed + parts[i].offset +
                                                    band * parts[i].bandBytes
                                              : plain[i],
                                     kBandRows, isPacked));
      if (packs)
        gguf::split(type, own, count, plain);
      if (Failure error = launch(lazy.function, tensors)) {
        std::scoped_lock lock(mutex);
        firstError = error;
      }
      if (!packs)
        gguf::join(type, plain, count, own);
    }
  };
  qgemmRtParallelFor(
      [](void *context, int64_t first, int64_t end) {
        (*static_cast<decltype(repackBands) *>(context))(first, end);
      },
      &repackBands, divideUp(rows, kBandRows), rows * columns);
  return firstError;
}

Failure Kernels::pack(const uint8_t *blocks, uint8_t *packed) {
  return repack(true, const_cast<uint8_t *>(blocks), packed);
}

Failure Kernels::unpack(const uint8_t *packed, uint8_t *blocks) {
  return repack(false, blocks, const_cast<uint8_t *>(packed));
}

Failure Kernels::multiply(Rows x, int64_t count, const uint8_t *packed,
                          Rows y) {
  if (Failure error =
          compileOnce(multiplier, failure, [&] { return writeMultiply(); }))
    return error;
  std::vector<QGemmTensor> tensors = {
      {x.data, {count, columns}, {x.stride, 1}}};
  for (const Part &part : parts)
    tensors.push_back(describe(part, packed + part.offset, rows, true));
  tensors.push_back({y.data, {count, rows}, {y.stride, 1}});
  return launch(multiplier.function, tensors);
}
