// The interface between the vendor-free passes and a back end. A back end owns
// its targets, instructions, heuristics and lowering passes, and lives in one
// folder of lib/Backend.

#ifndef QGEMM_DIALECT_TILE_TRANSFORMS_BACKEND_H
#define QGEMM_DIALECT_TILE_TRANSFORMS_BACKEND_H

#include "mlir/Pass/PassManager.h"
#include "qgemm/Dialect/Tile/IR/Tile.h"
#include "qgemm/Schedule/Variants.h"
#include "qgemm/Schedule/Workload.h"

namespace mlir::qgemm::tile {

class Assembler;

/// The form in which a target reads weights fastest.
struct PackedForm {
  Layout layout;
  /// Integers may become unsigned, under a zero point that keeps their values.
  Encoding encoding;
  int64_t constantZero;
};

/// What a side of a matmul is decoded into ahead of it.
struct DecodedForm {
  Type element;
  /// Whether the scales that vary along K go into it. Zero points always do.
  bool appliesScales;
  /// More than one are bf16, and add up to the values.
  int64_t terms;
  /// A power of two that the values are multiplied by, to fit in `element`.
  double factor = 1;
};

/// The scales that a kernel ahead of a matmul converts to f32.
struct WidenedScales {
  /// Places among each side's scales.
  std::optional<size_t> lhs, rhs;
  /// Calls with at most so many rows do without it.
  int64_t aboveRows = INT64_MAX;
};

/// The unscaled product of one K step.
struct PartialProduct {
  Value tile;
  /// A constant that the total must still be multiplied by.
  double factor = 1;
  /// If the weights' minimums are not in `tile`, two tiles whose product is
  /// their share.
  Value rowSums, minimums;
};

/// A schedule for the calls with `leastRows` to `mostRows` rows.
struct Alternative {
  Schedule schedule;
  int64_t leastRows, mostRows;
};

/// The threads that execute in lockstep. This class is a single thread, and a
/// GPU's back end derives a warp from it. Lanes' values are i32.
class Subgroup {
public:
  virtual int64_t size() const { return 1; }
  virtual Value getLane(Emitter &b) const { return b.i32(0); }
  virtual Value sum(Emitter &b, Value own) const { return own; }
  virtual Value max(Emitter &b, Value own) const { return own; }
  /// The sum over the lanes before this one.
  virtual Value exclusiveSum(Emitter &b, Value own) const { return b.i32(0); }
  /// Its number among the subgroups of its block, which share memory.
  virtual Value getIndexInBlock(Emitter &b) const { return b.index(0); }
  /// Waits for all of those.
  virtual void synchronizeBlock(Emitter &b) const {}
  /// Its number among the subgroups that run `kernel`, and their count, as i64.
  virtual std::pair<Value, Value> getIndexAndCount(Emitter &b,
                                                   KernelOp kernel) const {
    return {b.i64(0), b.i64(1)};
  }
};

/// Each back end has one instance, which is never destroyed.
class Backend {
public:
  // Registration.

  /// From the oldest to the newest.
  virtual ArrayRef<Target> getTargets() const = 0;
  /// Null unless it has a target of that name.
  const Target *findTarget(StringRef name) const {
    const Target *found = llvm::find_if(
        getTargets(), [&](const Target &each) { return each.name == name; });
    return found == getTargets().end() ? nullptr : found;
  }
  /// Its dialects must have been loaded.
  virtual TargetAttrInterface getTargetAttr(MLIRContext *context,
                                            const Target &target) const = 0;
  virtual void registerDialects(DialectRegistry &registry) const = 0;
  void loadDialects(MLIRContext *context) const;
  virtual void registerPasses() const = 0;

  // Scheduling. An error says why the target cannot run the kernel.

  /// Nothing if the matmul takes its activations best as they are.
  virtual std::optional<DecodedForm>
  chooseDecodedForm(const Workload &work, const Target &target) const {
    return std::nullopt;
  }
  /// The same for its weights, in a call with many rows.
  virtual std::optional<DecodedForm>
  chooseDecodedWeights(const Workload &work, const Target &target) const {
    return std::nullopt;
  }
  /// The most rows with which `stored` is faster than a kernel that decodes its
  /// weights, followed by `decoded`. Nothing if it always is.
  virtual std::optional<int64_t> findBreakEvenRows(const Workload &stored,
                                                   const Workload &decoded,
                                                   const Target &target) const {
    return std::nullopt;
  }
  /// Nothing if the matmul copies its scales well as they are.
  virtual std::optional<WidenedScales>
  chooseWidenedScales(const Workload &work, const Target &target) const {
    return std::nullopt;
  }
  /// `hint` is a user's schedule, whole or in part, or is empty.
  virtual llvm::Expected<Variants> scheduleMatmul(const Workload &work,
                                                  const Target &target,
                                                  StringRef hint) const = 0;
  /// For a kernel that writes storage of `layout`, and that finds scales for
  /// blocks of `block` columns if that is over 1.
  virtual llvm::Expected<Schedule>
  scheduleElementwise(const Layout &layout, unsigned elementBits, int64_t block,
                      const Target &target) const = 0;
  /// For reducing blocks of `length` columns. A length of 0 is the whole row.
  virtual Schedule scheduleReduction(int64_t length,
                                     const Target &target) const = 0;
  /// For a kernel whose tiles hold whole rows of `length` columns, in blocks of
  /// `block`.
  virtual Schedule scheduleRows(int64_t length, int64_t block,
                                const Target &target) const = 0;
  /// The same for a kernel that takes each row's largest elements one after
  /// another, and that has no blocks and no quantized tensors.
  virtual Schedule scheduleSelection(int64_t length,
                                     const Target &target) const {
    return scheduleRows(length, 1, target);
  }
  /// For a kernel in which each task scans all of its input.
  virtual Schedule scheduleScan(const Target &target) const = 0;
  /// For so few rows of `columns` that each thread can scan them by itself. The
  /// tile has a row for each thread.
  virtual std::optional<Variant> scheduleShortScan(int64_t columns,
                                                   const Target &target) const {
    return std::nullopt;
  }
  /// For a grouped matmul with fewer rows than `groups`, if `usual` is slow
  /// there. The variant's rows are those of all groups together.
  virtual std::optional<Variant>
  scheduleSparseGroups(const Workload &work, const Schedule &usual,
                       int64_t groups, const Target &target) const {
    return std::nullopt;
  }
  /// The schedule with which a matmul gathers the rows of its lhs itself, if on
  /// that many rows this costs less than a kernel ahead and then `usual`.
  virtual std::optional<Schedule> scheduleGather(const Workload &work,
                                                 const Schedule &usual,
                                                 int64_t rows,
                                                 const Target &target) const {
    return std::nullopt;
  }
  /// The schedules worth timing on that many rows, the most promising first.
  /// Those that the target cannot run are dropped afterwards.
  virtual SmallVector<Schedule, 0> listTuningCandidates(const Workload &work,
                                                        const Target &target,
                                                        const Variants &untuned,
                                                        int64_t rows) const = 0;
  /// The instruction of a schedule that scheduleMatmul() has given.
  virtual Instruction getInstruction(const Schedule &schedule,
                                     const Product &product,
                                     const Target &target) const = 0;
  /// Nothing if row-major weights are the best. Its dialects must have been
  /// loaded.
  virtual std::optional<PackedForm> getPackedForm(const Target &target,
                                                  Type element,
                                                  Encoding encoding) const = 0;

  // Lowering.

  /// Whether a matmul needs the activations' row sums: for the weights' zero
  /// points and minimums, or to subtract an offset again.
  virtual bool needsRowSums(const Product &product) const = 0;
  /// What its integer instructions then add to the weights.
  virtual int64_t getRhsOffset(const Product &product) const { return 0; }
  /// Decodes the tiles of one K step into the instruction's types, and
  /// multiplies them. `decoded` has only the scales that belong in decoding.
  virtual PartialProduct emitDot(Emitter &b, ScaledDotOp op,
                                 const Product &decoded) const = 0;
  virtual const Subgroup &getSubgroup() const = 0;

  /// The passes that put the operands of the K loop into buffers. They run
  /// after qtile-place-scales, and leave sequential IR.
  virtual void addStagingPasses(OpPassManager &manager) const = 0;
  /// The passes from qtile-rasterize-tiles to the LLVM dialect. With `emulate`,
  /// instructions become code that does not need them.
  virtual void addLoweringPasses(OpPassManager &manager, const Target &target,
                                 bool emulate) const = 0;

  // Code generation.

  /// Makes an `llvm.func` a GPU's kernel with blocks of `threads`. Gives a
  /// thread's number in the grid as an i64, in ops that need no conversion.
  virtual Value beginGpuKernel(Emitter &b, Operation *function,
                               int32_t threads) const {
    return nullptr;
  }
  /// Boolean options of LLVM's back end that must be turned on.
  virtual SmallVector<StringRef> getLLVMFlags() const { return {}; }
  /// Null if the back end has none, or it is not installed.
  virtual std::shared_ptr<Assembler> findAssembler() const { return nullptr; }

  // Refinements of a schedule.

  /// Records on a matmul's kernel the memory that its schedule was chosen for.
  virtual void planMemory(KernelOp kernel, const Workload &work) const {}
  /// For an elementwise kernel that reads storage of `source` and writes rows.
  /// Nothing if scheduleElementwise(), which has the same `block`, does as
  /// well.
  virtual std::optional<Schedule>
  scheduleReordering(const Layout &source, int64_t block,
                     const Target &target) const {
    return std::nullopt;
  }

  // Other divisions of the work between a matmul and its neighbours. Each gives
  // the calls for which the first workload costs less than the second.

  /// `inside` computes the lhs that a kernel ahead would store for `usual`.
  virtual SmallVector<Alternative, 0>
  scheduleProducerInside(const Workload &inside, const Workload &usual,
                         const Target &target) const {
    return {};
  }
  /// `apart` leaves the quantizer of `usual` to a kernel after it. The rows are
  /// those of all `groups` together.
  virtual SmallVector<Alternative, 0>
  scheduleQuantizerApart(const Workload &apart, const Workload &usual,
                         int64_t groups, const Target &target) const {
    return {};
  }
};

/// The target of the nearest module that has one, from `op` outwards. If none
/// has, this reports that and returns null.
const Target *findTarget(Operation *op);

/// The last passes of every back end, once its kernels are outlined. Ops of
/// `legalDialects` are left for translation to LLVM IR.
void addLLVMConversionPasses(OpPassManager &manager,
                             ArrayRef<std::string> legalDialects = {});

} // namespace mlir::qgemm::tile

#endif // QGEMM_DIALECT_TILE_TRANSFORMS_BACKEND_H
