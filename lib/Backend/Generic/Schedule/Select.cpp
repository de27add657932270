// Chooses a CPU's schedules. The sizes were measured on Zen 4.

#include "../IR/Dialect.h"
#include "Heuristics.h"
#include "Packing.h"
#include "qgemm/Schedule/Elementwise.h"
#include "qgemm/Schedule/Rules.h"
#include "qgemm/Schedule/SubBlocks.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::generic;

static constexpr int64_t kTableColumns = 1280;

static int64_t getLanes(Instruction instruction) {
  if (auto inner = dyn_cast<InnerAttr>(instruction))
    return inner.getLanes();
  return instruction.getInfo().shape[kColumn];
}

/// An instruction that is narrower than the target's vectors is from an older
/// extension, which cannot encode the upper registers.
static bool hasManyRegisters(Instruction instruction, const Target &target) {
  return target.vectorRegisters >= 32 &&
         getLanes(instruction) == getLanes(target);
}

template <typename InstructionAttr>
static Instruction find(ArrayRef<Instruction> instructions) {
  const Instruction *found =
      llvm::find_if(instructions, llvm::IsaPred<InstructionAttr>);
  return found == instructions.end() ? nullptr : *found;
}

/// Enough for the buffers to hold about as much of K whatever the step is.
static int64_t countStages(const Schedule &s) {
  if (s.uses<TableAttr>())
    return 1;
  int64_t held = s.uses<FmaAttr>() ? 128 : 256;
  if (s.copy == CopyMethod::Direct)
    held = 1024;
  // A tile of one panel has no buffer for the activations.
  if (s.uses<InnerAttr>())
    held = s.tile[kColumn] <= s.registers[kColumn] ? 1024 : 256;
  return std::max<int64_t>(held / s.tileK, 1);
}

/// Whether the result has at most that many columns, and its epilogue lets a
/// tile have any width.
static bool isNarrow(const Workload &work, int64_t columns) {
  return work.columns > 0 && work.columns <= columns && work.block == 1 &&
         !work.packs;
}

/// Leaves out the vectors that would hold only padding, and takes as many rows
/// as the registers then have room for.
static Schedule fitToColumns(Schedule s, const Workload &work) {
  int64_t lanes = s.vector[kColumn];
  int64_t vectors = llvm::divideCeilSigned(work.columns, lanes);
  bool isStaged = s.copy == CopyMethod::Plain, isFma = s.uses<FmaAttr>();
  if (!isNarrow(work, isStaged ? kMostUnstagedColumns : 2 * lanes))
    return s;
  if (vectors < s.registers[kColumn] || (vectors == 3 && isFma)) {
    if (s.tile[kRow] % 8 == 0 && (vectors == 1 || s.registers[kColumn] == 2))
      s.registers[kRow] = isFma && vectors == 1 ? 8 : 4;
    s.registers[kColumn] = vectors;
  }
  s.tile[kColumn] =
      static_cast<int64_t>(llvm::alignTo(vectors, s.registers[kColumn])) *
      lanes;
  // The activations are then read only once, and stream best in long runs.
  if (isFma && isStaged && vectors == s.registers[kColumn] && !work.isGated) {
    s.tile[kRow] = 96;
    s.stages *= 4;
  }
  return s;
}

/// With `copy`, the weights are decoded in registers or into a buffer.
static Schedule getInnerSchedule(Instruction instruction, const Workload &work,
                                 CopyMethod copy) {
  Schedule s{.instruction = instruction.getName().str(), .copy = copy};
  s.gating = work.isGated ? Gating::Together : Gating::None;
  s.vector = {1, getLanes(instruction)};
  s.band = work.isGrouped ? 64 : 1;
  int64_t width =
      isNarrow(work, 32) ? work.columns : std::max<int64_t>(work.block, 32);
  // Up to ten accumulators, in as few panels as that allows.
  int64_t panels = llvm::divideCeilSigned(width, width < 32 ? 5 : 4);
  s.registers = {copy == CopyMethod::Plain && width <= 2 ? 4 : 2,
                 llvm::divideCeilSigned(width, panels)};
  // Four rows share the decoding, and fewer take more columns at a time.
  if (copy == CopyMethod::Direct && width >= 32)
    s.registers = {4, 2};
  s.tile = {copy == CopyMethod::Plain ? 64 : 4, width};
  // Each step ends in horizontal sums, so short blocks are scaled in decoding.
  int64_t run = work.product.getConstantScaleK(256);
  s.tileK = run >= 128 ? run : 256;
  s.stages = countStages(s);
  return s;
}

/// The weights are decoded into buffers, and many rows share that work.
static Schedule getStagedSchedule(Instruction instruction, const Workload &work,
                                  const Target &target) {
  if (isa<InnerAttr>(instruction))
    return getInnerSchedule(instruction, work, CopyMethod::Plain);
  bool has32Registers = hasManyRegisters(instruction, target);
  Schedule s{.instruction = instruction.getName().str(),
             .copy = CopyMethod::Plain};
  s.gating = work.isGated ? Gating::Together : Gating::None;
  s.vector = {1, getLanes(instruction)};
  s.registers = {6, has32Registers ? 4 : 2};
  bool isFloat = isa<FmaAttr>(instruction) ||
                 !instruction.getInfo().accumulatorElement.isInteger();
  s.tile = {isFloat && !work.isGated ? 192 : 96, 128};
  // Groups share no weights, so each is finished while its rows are in cache.
  s.band = work.isGrouped ? 64 : 1;
  s.tileK = getForcedK(instruction, work.product);
  if (isa<TableAttr>(instruction)) {
    s.registers = {1, 1};
    s.tile = {kTableRows, kTableColumns / (work.isGated ? 2 : 1)};
    s.tileK = 128;
  } else if (isa<FmaAttr>(instruction)) {
    // Scales on shorter blocks cost less when they are applied in decoding.
    int64_t run = getScaleRun(work.product);
    s.tileK = run >= 64 ? run : 128;
  } else if (s.tileK == 0) {
    s.tileK = 256;
  } else if (s.tileK < 128 || !isFloat) {
    // Totals that are updated this often want registers too.
    s.registers[kRow] =
        has32Registers && instruction.getInfo().shape[kRow] == 1 ? 3 : 4;
  }
  s.stages = countStages(s);
  return s;
}

/// The weights are decoded in registers, once for each register tile.
static Schedule getDirectSchedule(Instruction instruction, const Workload &work,
                                  const Target &target) {
  if (isa<InnerAttr>(instruction))
    return getInnerSchedule(instruction, work, CopyMethod::Direct);
  const Product &product = work.product;
  bool has32Registers = hasManyRegisters(instruction, target);
  Schedule s = getStagedSchedule(instruction, work, target);
  s.copy = CopyMethod::Direct;
  s.tile = {96, std::max(work.block, kPanelVectors * s.vector[kColumn])};
  s.registers = {has32Registers ? s.registers[kRow] : 2, kPanelVectors};
  if (isa<FmaAttr>(instruction)) {
    s.tileK = std::max(getScaleRun(product), kShortestStep);
    s.registers = {4, has32Registers ? kPanelVectors : 2};
    // FP6 and FP8 cost too much to decode twice with narrower vectors.
    bool isCheap = getElementBits(product.rhs.getElementType()) <= 4;
    s.tile[kRow] = has32Registers || isCheap ? 8 : 4;
  } else if (product.isInteger()) {
    // Activations that must be widened need a buffer.
    s.tileK =
        getElementBits(instruction.getInfo().lhsElement) > 8 ? 1024 : 4096;
  }
  s.stages = countStages(s);
  return s;
}

/// Whether a vector of weights lies together in memory.
static bool isPrepacked(const Workload &work, const Target &target) {
  if (work.rhsLayout == Layout::rowMajor().transposed())
    return true;
  int64_t rows = getPanelRows(work.rhsLayout), lanes = getLanes(target);
  return rows && rows % lanes == 0 &&
         work.product.rhs.origin[kRow] % lanes == 0;
}

static bool isRowMajor(const Workload &work) {
  return work.rhsLayout.digits == Layout::rowMajor().digits;
}

/// Whether a kernel for few rows is worth compiling for row-major weights. With
/// checks on bounds it takes longer than all the others do, bytes are fast
/// enough without it, and small weights gain only microseconds.
static bool gainsFromRegisters(const Workload &work) {
  constexpr int64_t kLeastRagged = int64_t{1} << 16;
  auto type = cast<ShapedType>(work.product.rhs.data.getType());
  if (!type.hasStaticShape())
    return false;
  return (type.getDimSize(kRow) % 32 == 0 &&
          type.getDimSize(kColumn) % 64 == 0) ||
         (!work.product.isBytes() && type.getNumElements() >= kLeastRagged);
}

/// Whether the weights can be transposed in registers, a word at a time.
static bool canTranspose(const Workload &work) {
  const Operand &rhs = work.product.rhs;
  return rhs.origin[kRow] % 32 == 0 &&
         getWordOrder(work.rhsLayout, getElementBits(rhs.getElementType()));
}

/// Transposing pays if each word holds many elements, or if it lets a short
/// block's scale apply to a sum. But FP6 and FP8 widen best as they lie.
static bool decodesBestAlongK(const Workload &work) {
  Type element = work.product.rhs.getElementType();
  unsigned bits = getElementBits(element);
  return !canTranspose(work) || (isa<FloatType>(element) && bits > 4) ||
         (bits >= 8 && getScaleRun(work.product) >= 128);
}

/// The most rows for which decoding bytes anew for every four costs less than
/// a buffer does, or 0 for any number. Measured on Zen 3.
static int64_t countDirectRows(Instruction instruction,
                               const Product &product) {
  if (product.rhs.highBits)
    return 7;
  if (product.rhs.getElementType().isInteger(2) && !SubBlocks::of(product))
    return 0;
  if (getElementBits(instruction.getInfo().rhsElement) == 8)
    return 32;
  return product.rhs.table ? 7 : 16;
}

/// The kernels for few rows, if the weights' layout allows any.
static Variants chooseDirect(ArrayRef<Instruction> instructions,
                             const Workload &work, const Target &target) {
  const Product &product = work.product;
  Instruction best = instructions.front();
  // Bytes are summed alike in every kernel, but floats are not.
  if (work.isBatchInvariant && !product.isBytes())
    return {};
  if (!isPrepacked(work, target) && !gainsFromRegisters(work))
    return {};
  if (!product.isBytes() && isRowMajor(work) && decodesBestAlongK(work)) {
    Schedule s = getDirectSchedule(find<InnerAttr>(instructions), work, target);
    return {{s, s.tile[kRow]}};
  }
  Schedule s = getDirectSchedule(
      product.isBytes() ? best : find<FmaAttr>(instructions), work, target);
  if (!isPrepacked(work, target)) {
    // Transposing takes registers, and each row of weights is a stream.
    s.registers = {4, 2};
    s.tile = {4, std::max(work.block, 2 * s.vector[kColumn])};
    return canTranspose(work) ? Variants{{s, s.tile[kRow]}} : Variants();
  }
  if (!product.isBytes())
    return {{s, s.tile[kRow]}};

  // With enough registers, bytes are so cheap to decode that buffers never pay.
  // A taller register tile decodes less, and a wider one streams better.
  Schedule tall = s;
  if (hasManyRegisters(best, target)) {
    tall.registers = {6, 2};
    return product.isInteger() ? Variants{{s}} : Variants{{s, 12}, {tall}};
  }
  tall.registers = {4, 2};
  return {{tall, countDirectRows(best, product)}};
}

/// The most rows that do better without tables, or 0 if all do.
static int64_t countRowsWithoutTables(Instruction best, const Workload &work) {
  // Tables only beat an instruction that has to keep widening its accumulators.
  // A table takes many columns to pay for. Its tiles are so large that few rows
  // would leave threads idle, or much of the last tile empty.
  constexpr int64_t kFewestColumns = 1024, kFewestTasks = 24;
  if (best.getInfo().exactSteps == 0 || work.columns < kFewestColumns ||
      work.isGrouped)
    return 0;
  int64_t across = llvm::divideCeilSigned(work.columns, kTableColumns);
  return std::max<int64_t>(kFewestTasks / across, 5) * kTableRows - 8;
}

/// Whether its elements can use all of an f32's range.
static bool isWide(const Operand &side) {
  return isa<Float32Type, BFloat16Type>(side.getElementType());
}

/// Whether the products of unscaled elements could overflow although those of
/// the operands' values do not.
static bool mayOverflowUnscaled(const Product &product) {
  return (isWide(product.lhs) || isWide(product.rhs)) &&
         !(product.lhs.scales.empty() && product.rhs.scales.empty());
}

/// Whether the host can rule that out by looking at the activations. It must
/// not look at rows that are in no group, which may hold anything.
static bool canCheckRange(const Workload &work) {
  return !isWide(work.product.rhs) && !work.isGrouped && !work.isBatchInvariant;
}

/// Folding is nearly free where many rows share the decoded weights. In
/// registers it would cost up to a third of the time, so there it is left to a
/// later variant, for the calls with huge activations. But looking for those
/// costs as much as folding into a few rows of weights.
static bool chooseFold(const Schedule &s, const Workload &work) {
  return mayOverflowUnscaled(work.product) &&
         (s.copy == CopyMethod::Plain || !canCheckRange(work) ||
          isNarrow(work, 2));
}

/// The kernels whose lanes are columns of the result.
static Variants chooseWide(ArrayRef<Instruction> instructions,
                           const Workload &work, const Target &target) {
  Instruction best = instructions.front(),
              table = find<TableAttr>(instructions);
  Variants variants = chooseDirect(instructions, work, target);
  // One row would leave half of such an instruction idle.
  if (best.getInfo().shape[kRow] > 1 && isPrepacked(work, target))
    variants.insert(variants.begin(),
                    {getDirectSchedule(instructions[1], work, target), 1});
  if (variants.empty() || variants.back().maxRows != 0)
    variants.push_back({getStagedSchedule(best, work, target)});
  for (Variant &variant : variants)
    if (!variant.schedule.uses<InnerAttr>())
      variant.schedule = fitToColumns(variant.schedule, work);
  if (int64_t rows = table ? countRowsWithoutTables(best, work) : 0) {
    variants.back().maxRows = rows;
    variants.push_back({getStagedSchedule(table, work, target)});
  }
  return variants;
}

/// The kernels for so few columns that those would be mostly padding.
static Variants chooseNarrow(Instruction inner, const Workload &work) {
  Schedule direct = getInnerSchedule(inner, work, CopyMethod::Direct),
           staged = getInnerSchedule(inner, work, CopyMethod::Plain);
  if (work.isBatchInvariant)
    return {{staged}};
  return {{direct, direct.tile[kRow]}, {staged}};
}

/// Bytes have a faster instruction, which also keeps each block's sum exact.
static bool suitsInnerProducts(const Workload &work) {
  const Product &product = work.product;
  if (product.isBytes() && !product.isInteger())
    return false;
  return isRowMajor(work) &&
         isNarrow(work, product.isBytes() ? 2 : kMostInnerColumns);
}

static Variants choose(ArrayRef<Instruction> instructions, const Workload &work,
                       const Target &target) {
  Variants variants = suitsInnerProducts(work)
                          ? chooseNarrow(find<InnerAttr>(instructions), work)
                          : chooseWide(instructions, work, target);
  for (Variant &variant : variants) {
    variant.schedule.foldScales = chooseFold(variant.schedule, work);
    variant.needsBoundedLhs =
        mayOverflowUnscaled(work.product) && !variant.schedule.foldScales;
  }
  return variants;
}

llvm::Expected<Variants> CpuBackend::scheduleMatmul(const Workload &work,
                                                    const Target &target,
                                                    StringRef hint) const {
  SmallVector<Instruction> instructions =
      listInstructions(work.product, target, getLanes(target));
  if (hint.empty())
    return choose(instructions, work, target);

  // What the hint leaves open depends on what it names.
  auto names = llvm::map_to_vector(
      instructions, [](Instruction each) { return each.getName(); });
  Schedule s{.instruction = names.front().str(), .copy = CopyMethod::Plain};
  if (llvm::Error error = s.update(hint))
    return blameHint(hint, std::move(error));
  if (!llvm::is_contained(names, s.instruction))
    return blameHint(hint,
                     llvm::createStringError(
                         s.instruction + " cannot multiply these operands (" +
                         work.product.str() + ") on " + target.name +
                         "; the choices are " + llvm::join(names, ", ")));
  Instruction instruction =
      instructions[llvm::find(names, s.instruction) - names.begin()];
  s = (s.copy == CopyMethod::Direct ? getDirectSchedule : getStagedSchedule)(
      instruction, work, target);
  llvm::cantFail(s.update(hint));
  s.stages = countStages(s);
  s.foldScales = chooseFold(s, work);
  llvm::cantFail(s.update(hint));
  // A taller register tile of so few vectors would sum in another order.
  if (work.isBatchInvariant && sumsInTwoChains(s, 1, target.vectorRegisters) &&
      !sumsInTwoChains(s, s.registers[kRow], target.vectorRegisters))
    s.registers[kRow] = std::gcd(s.registers[kRow], 2);
  if (llvm::Error error = checkSchedule(*this, instruction, s, work, target))
    return blameHint(hint, std::move(error));
  if (s.foldScales || !mayOverflowUnscaled(work.product))
    return Variants{{s}};
  if (!canCheckRange(work))
    return blameHint(hint, llvm::createStringError(
                               "fold=no could overflow on f32 or bf16 weights, "
                               "in groups, or in a batch-invariant product"));
  Variants variants = {{.schedule = s, .needsBoundedLhs = true}, {s}};
  variants.back().schedule.foldScales = true;
  return variants;
}

llvm::Expected<Schedule>
CpuBackend::scheduleElementwise(const Layout &layout, unsigned elementBits,
                                int64_t block, const Target &target) const {
  // A tile must span whole blocks, whichever way the result is stored.
  bool isAcross = block > 1 && layout.digits[1].axis == kRow;
  Layout order = isAcross ? Layout::rowMajor() : layout;
  llvm::Expected<Point> run =
      findStorageRun(order, elementBits,
                     target.vectorBytes * 8 / std::clamp(elementBits, 8U, 32U));
  if (!run)
    return run.takeError();
  return Schedule{.tile = getElementwiseTile(order, *run, {8, 64}),
                  .band = kWholeRows,
                  .vector = *run};
}

Schedule CpuBackend::scheduleReduction(int64_t length,
                                       const Target &target) const {
  constexpr int64_t kLongestShortBlock = 256;
  int64_t lanes = getLanes(target), k = 4 * lanes;
  if (length)
    k = std::min<int64_t>(k, llvm::PowerOf2Ceil(length));
  Schedule s{.tileK = k, .band = kWholeRows, .vector = {1, std::min(lanes, k)}};
  if (llvm::isPowerOf2_64(length) && length >= kShortestStep &&
      length <= kLongestShortBlock)
    s.tile = {8, 128};
  return s;
}

Schedule CpuBackend::scheduleRows(int64_t length, int64_t block,
                                  const Target &target) const {
  // A tile stays in the first level of cache between its passes.
  constexpr int64_t kTileElements = 2048, kLeastColumns = 16;
  int64_t lanes = getLanes(target);
  int64_t columns = std::max(
      {static_cast<int64_t>(llvm::PowerOf2Ceil(length)), block, kLeastColumns});
  if (int64_t step = std::max(4 * lanes, block); length > step)
    columns = static_cast<int64_t>(llvm::alignTo(length, step));
  return {
      .tile = {std::clamp<int64_t>(kTileElements / columns, 1, 32), columns},
      .band = kWholeRows,
      .vector = {1, lanes}};
}
