#include "StageLayout.h"

#include "TensorMemory.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

static void takeWholeRows(StageLayout &stage) {
  auto [origin, step] = stage.rows;
  stage.buffer.shape[kRow] *= step;
  stage.rows = {origin - origin % step, 1};
}

/// With `sharesRows`, the data that these scales belong to is stored in an
/// order that mixes the rows of a slice with others.
static void layOutScales(StageLayout &stage, const TileLoad &load,
                         const Schedule &s, bool sharesRows) {
  BlockAttr block = load.block;
  TileBuffer &buffer = stage.buffer;
  if (load.rows.step == 1 && load.height > 1)
    stage.runs[kRow] =
        std::gcd(std::gcd(block.getRows(), load.rows.origin), load.height);
  stage.runs[kColumn] =
      std::gcd(std::gcd(block.getColumns(), load.columns.origin), s.tileK);
  for (unsigned axis : {kRow, kColumn})
    buffer.shape[axis] /= stage.runs[axis];

  // In the source's order, neighbours can be copied together.
  Digit last = load.layout.digits.back();
  if (last.axis == kRow && block.getRows() == 1 && sharesRows)
    takeWholeRows(stage);
  // Nibbles are copied in whole words, or else get a byte each.
  constexpr int64_t kPerWord = 8;
  unsigned bits = getElementBits(load.element);
  bool fillsWords = bits == 4 && load.isWeights && block.getRows() == 1 &&
                    last.axis == kRow && last.step == 1 && !last.isLeading() &&
                    last.radix % kPerWord == 0 && stage.rows.step == 1 &&
                    stage.rows.origin % kPerWord == 0 &&
                    load.layout.packing.isDense() &&
                    s.copy != CopyMethod::Plain;
  if (bits < 8 && !fillsWords)
    buffer.layout.packing = {1, 8};
  else if (last.axis == kRow)
    buffer.layout = buffer.layout.transposed();
}

static void layOutScaleChunks(StageLayout &stage, const TileLoad &load,
                              const Schedule &s) {
  stage.runs[kColumn] = std::gcd(load.block.getColumns(), s.tileK);
  stage.buffer.shape = {s.tile[load.isWeights ? kColumn : kRow],
                        s.tileK / stage.runs[kColumn]};
  stage.buffer.layout = getScaleChunkLayout();
}

/// Gives a buffer the order of `layout`, in boxes if it can be cut into any.
static std::optional<TmaBoxes> cutIntoBoxes(TileBuffer &buffer,
                                            const Layout &layout) {
  std::optional<TmaBoxes> boxes =
      TmaBoxes::of(layout, getElementBits(buffer.element), buffer.shape);
  buffer.layout = boxes ? boxes->layout : layout;
  buffer.swizzle = boxes ? boxes->swizzle : Swizzle();
  return boxes;
}

/// Both operands are row-major. Unless both are FP4, each 16 narrow elements
/// start 16 bytes, and padding follows them.
static void layOutTcgen05Data(StageLayout &stage, const TileLoad &load,
                              const Schedule &s, int64_t operandBits) {
  Layout layout = Layout::rowMajor();
  if (getElementBits(load.element) < 8 && operandBits == 8)
    layout.packing = {16, 128};
  std::optional<TmaBoxes> boxes = cutIntoBoxes(stage.buffer, layout);
  if (load.layout == Layout::rowMajor() &&
      (layout.packing.isDense() || s.copy != CopyMethod::Plain))
    stage.boxes = boxes;
}

/// Whether a tile that is not row-major can keep the order of its storage.
static bool keepsOrder(const TileLoad &load, const Schedule &s) {
  const Layout &storage = load.layout;
  unsigned bits = getElementBits(load.element);
  auto [origin, step] = load.rows;
  origin -= origin % step;
  // Padding may hold anything, a NaN too.
  bool hasPadding =
      bits >= 8 && storage.getGranule(kColumn) > 1 && !load.columnsInBounds;
  std::optional<TmaBoxes> boxes =
      TmaBoxes::of(storage, bits, {load.height * step, s.tileK});
  if (!boxes || hasPadding || !load.startsOnTile ||
      origin % storage.getGranule(kRow) != 0)
    return false;
  auto [bytes, indices] = getBytesPerIndex(storage, bits);
  if (storage.digits[1].axis == kRow &&
      origin * bytes % (indices * Swizzle::kChunkBytes) != 0)
    return false;
  if (!s.uses<WgmmaAttr>() || load.isWeights == s.swapOperands)
    return true;
  // The second operand of wgmma is read by a descriptor, in whole boxes.
  return isReadTransposed(storage, bits) && step == 1 &&
         boxes->swizzle.width != 0 &&
         boxes->count % s.warps[1 - getStripAxis(s)] == 0;
}

static void layOutData(StageLayout &stage, const TileLoad &load,
                       const Schedule &s) {
  bool isRowMajor = load.layout.digits == Layout::rowMajor().digits;
  if (isRowMajor || keepsOrder(load, s)) {
    if (!isRowMajor)
      takeWholeRows(stage);
    stage.boxes = cutIntoBoxes(stage.buffer, load.layout);
  }
  if (!stage.boxes)
    cutIntoBoxes(stage.buffer,
                 getPlainStageLayout(getElementBits(load.element)));
}

/// Whether what is copied for `first` has all that `load` needs.
static bool serves(const StageLayout &stage, const TileLoad &first,
                   const TileLoad &load) {
  auto [origin, step] = load.rows;
  bool hasRows = load.rows == first.rows ||
                 (stage.rows.step < step && step == first.rows.step &&
                  origin - origin % step == stage.rows.origin);
  return hasRows && load.source == first.source &&
         load.isWeights == first.isWeights && load.block == first.block &&
         load.height == first.height && load.columns == first.columns;
}

SmallVector<StageLayout, 0> StageBuffers::add(ArrayRef<TileLoad> loads) {
  SmallVector<StageLayout, 0> stages;
  bool sharesRows = false;
  for (auto [i, load] : llvm::enumerate(loads)) {
    if (!load.block)
      sharesRows = load.layout.digits != Layout::rowMajor().digits;
    auto *earlier = llvm::find_if(stages, [&](const StageLayout &stage) {
      return serves(stage, loads[stage.loads.front()], load);
    });
    if (earlier != stages.end()) {
      earlier->loads.push_back(i);
      continue;
    }

    StageLayout stage{.loads = {i},
                      .buffer = {load.element, {load.height, schedule.tileK}},
                      .rows = load.rows};
    if (load.block && schedule.uses<Tcgen05BlockScaleAttr>())
      layOutScaleChunks(stage, load, schedule);
    else if (load.block)
      layOutScales(stage, load, schedule, sharesRows);
    else if (usesTcgen05(schedule))
      layOutTcgen05Data(stage, load, schedule, operandBits);
    else
      layOutData(stage, load, schedule);

    Entry entry{stages.size(), countStageBytes(stage.buffer),
                stage.buffer.swizzle};
    stage.bufferIndex = llvm::find(entries, entry) - entries.begin();
    if (stage.bufferIndex == entries.size())
      entries.push_back(entry);
    stages.push_back(std::move(stage));
  }
  return stages;
}

int64_t StageBuffers::countBytes() const {
  int64_t bytes = 0;
  for (const Entry &entry : entries)
    bytes += entry.bytes;
  return bytes;
}

int64_t nvidia::countStageBytes(const TileBuffer &buffer) {
  return llvm::divideCeilSigned(buffer.countBytes(), Swizzle::kChunkBytes) *
         Swizzle::kChunkBytes;
}
