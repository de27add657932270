// The back end for NVIDIA's GPUs.

#include "Ptxas.h"
#include "Schedule/Heuristics.h"
#include "Schedule/KernelsAhead.h"
#include "Schedule/Placement.h"
#include "Schedule/Rows.h"
#include "Transforms/Passes.h"
#include "Transforms/SharedMemory.h"
#include "Transforms/TensorCoreDot.h"
#include "Transforms/Threads.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

/// Panels of a warp's rows and 64 columns, in the order in which the lanes hold
/// the first operand of a 16-bit MMA. The two elements that share a register
/// there lie four apart here, which is 16 bits for nibbles.
static Layout getPanelLayout(Builder b) {
  constexpr int64_t kPanelColumns = 64;
  InstructionInfo info =
      b.getAttr<MmaSyncAttr>(b.getBF16Type(), b.getBF16Type(), b.getF32Type())
          .getInfo();
  Layout layout{{{kRow, info.shape[kRow]}, {kColumn, kPanelColumns}}};
  llvm::append_range(layout.digits, info.lhs.lanes.digits);
  llvm::append_range(layout.digits, info.lhs.fragment.digits);
  layout.digits.push_back({kColumn, info.k, kPanelColumns / info.k});
  return layout;
}

namespace {
class NvidiaBackend final : public Backend {
  ArrayRef<Target> getTargets() const override {
    static const auto *targets = new auto(llvm::map_to_vector<0>(
        getArchitectures(), [&](const Architecture &each) {
          return Target{.name = each.name,
                        .backend = this,
                        .triple = "nvptx64-nvidia-cuda",
                        .processor = each.name,
                        .features = each.ptx,
                        .convertsF16 = true,
                        .computeCapability = each.computeCapability,
                        .runsOnNewerGpus = !each.name.ends_with("a")};
        }));
    return *targets;
  }

  TargetAttrInterface getTargetAttr(MLIRContext *context,
                                    const Target &target) const override {
    return TargetAttr::get(context, target.name);
  }
  void registerDialects(DialectRegistry &registry) const override {
    registry.insert<NvidiaDialect>();
    registerNVVMDialectTranslation(registry);
  }
  void registerPasses() const override {
    registerNvidiaPasses();
    registerPass([] { return createConvertNVVMToLLVMPass(); });
  }

  std::optional<DecodedForm>
  chooseDecodedForm(const Workload &work, const Target &target) const override {
    return nvidia::chooseDecodedForm(work, target);
  }
  std::optional<DecodedForm>
  chooseDecodedWeights(const Workload &work,
                       const Target &target) const override {
    return nvidia::chooseDecodedWeights(work, target);
  }
  std::optional<int64_t>
  findBreakEvenRows(const Workload &stored, const Workload &decoded,
                    const Target &target) const override {
    return nvidia::findBreakEvenRows(stored, decoded, target);
  }
  std::optional<WidenedScales>
  chooseWidenedScales(const Workload &work,
                      const Target &target) const override {
    return nvidia::chooseWidenedScales(work, target);
  }
  llvm::Expected<Variants> scheduleMatmul(const Workload &work,
                                          const Target &target,
                                          StringRef hint) const override {
    return nvidia::scheduleMatmul(work, target, hint);
  }
  llvm::Expected<Schedule>
  scheduleElementwise(const Layout &layout, unsigned elementBits, int64_t block,
                      const Target &target) const override {
    return nvidia::scheduleElementwise(layout, elementBits, block, target);
  }
  Schedule scheduleReduction(int64_t length,
                             const Target &target) const override {
    return nvidia::scheduleReduction(length, target);
  }
  Schedule scheduleRows(int64_t length, int64_t block,
                        const Target &target) const override {
    return nvidia::scheduleRows(length, block, target);
  }
  Schedule scheduleScan(const Target &target) const override {
    return nvidia::scheduleScan(target);
  }
  Schedule scheduleSelection(int64_t length,
                             const Target &target) const override {
    return nvidia::scheduleSelection(length, target);
  }
  std::optional<Variant>
  scheduleShortScan(int64_t columns, const Target &target) const override {
    return nvidia::scheduleShortScan(columns, target);
  }
  std::optional<Variant>
  scheduleSparseGroups(const Workload &work, const Schedule &usual,
                       int64_t groups, const Target &target) const override {
    return nvidia::scheduleSparseGroups(work, usual, groups, target);
  }
  std::optional<Schedule> scheduleGather(const Workload &work,
                                         const Schedule &usual, int64_t rows,
                                         const Target &target) const override {
    return nvidia::scheduleGather(work, usual, rows, target);
  }
  SmallVector<Alternative, 0>
  scheduleProducerInside(const Workload &inside, const Workload &usual,
                         const Target &target) const override {
    return nvidia::scheduleProducerInside(inside, usual, target);
  }
  SmallVector<Alternative, 0>
  scheduleQuantizerApart(const Workload &apart, const Workload &usual,
                         int64_t groups, const Target &target) const override {
    return nvidia::scheduleQuantizerApart(apart, usual, groups, target);
  }
  SmallVector<Schedule, 0> listTuningCandidates(const Workload &work,
                                                const Target &target,
                                                const Variants &,
                                                int64_t rows) const override {
    return listCandidates(work, target, rows);
  }

  Instruction getInstruction(const Schedule &s, const Product &product,
                             const Target &) const override {
    Builder b(product.lhs.data.getContext());
    Type first = getOperandType(s, product.lhs),
         second = getOperandType(s, product.rhs);
    if (s.swapOperands)
      std::swap(first, second);
    if (s.uses<MmaBlockScaleAttr>())
      return b.getAttr<MmaBlockScaleAttr>(first, second,
                                          getNativeScaleBlock(product));
    int64_t width = s.tile[1 - getStripAxis(s)];
    if (s.uses<Tcgen05BlockScaleAttr>())
      return b.getAttr<Tcgen05BlockScaleAttr>(width, first, second,
                                              getNativeScaleBlock(product));
    Type accumulator = s.f16Accumulators ? b.getF16Type() : b.getF32Type();
    if (first.isInteger())
      accumulator = b.getI32Type();
    if (s.uses<MmaSyncAttr>())
      return b.getAttr<MmaSyncAttr>(first, second, accumulator);
    if (s.uses<Tcgen05Attr>())
      return b.getAttr<Tcgen05Attr>(width, first, second, accumulator);
    return b.getAttr<WgmmaAttr>(getStrip(s)[1 - getStripAxis(s)], first, second,
                                accumulator);
  }

  std::optional<PackedForm> getPackedForm(const Target &target, Type element,
                                          Encoding encoding) const override {
    // For scales: a strip's entries for one block can be copied together.
    if (element.isF32())
      return PackedForm{
          {{{kRow, kWarpRows}, {kColumn}, {kRow, 1, kWarpRows}}}, encoding, 0};
    // Bytes are read well as they are, and so is what a block-scaled
    // instruction takes.
    const Architecture &architecture = getArchitecture(target);
    if (getElementBits(element) >= 8 ||
        ((architecture.hasBlockScaledMma || architecture.hasTcgen05) &&
         !element.isInteger()))
      return std::nullopt;
    return PackedForm{getPanelLayout(Builder(element.getContext())), encoding,
                      0};
  }

  bool needsRowSums(const Product &) const override { return false; }
  PartialProduct emitDot(Emitter &b, ScaledDotOp op,
                         const Product &decoded) const override {
    return emitTensorCoreDot(b, op, decoded);
  }
  const Subgroup &getSubgroup() const override { return getWarp(); }

  void addStagingPasses(OpPassManager &manager) const override {
    manager.addPass(createUnrollKSteps());
    manager.addPass(createMultibuffer());
  }

  void addLoweringPasses(OpPassManager &manager, const Target &target,
                         bool emulate) const override {
    manager.addPass(createSplitK());
    manager.addPass(createWarpSpecialize());
    manager.addPass(createPrefetchEpilogue());
    manager.addPass(createPingPong());
    manager.addPass(createSoftwarePipeline());
    manager.addPass(createDependentLaunch());
    manager.addPass(createUseTensorMemory());
    manager.addPass(createSplitMmaWarp());
    manager.addPass(createSplitTmaWarp());
    manager.addPass(createLowerCopies());

    manager.addPass(createDistribute());
    manager.addPass(createMergeKernels());
    manager.addPass(createUnrollMainloop());
    manager.addPass(createOverlapPromotion());
    manager.addPass(createLowerMatrixAccesses());
    manager.addPass(createUnpackInRegisters());
    manager.addPass(createLowerSplitK());
    manager.addPass(createLowerPipelines());
    manager.addPass(createLowerTcgen05());
    manager.addPass(createLowerWarpSpecialize());

    manager.addPass(createLowerIndirect());
    manager.addPass(createLowerGroups());
    manager.addPass(createLowerWgmma());
    // Of these instructions, only `mma.block_scale` can be emulated.
    manager.addPass(createLowerMma(
        {emulate || !getArchitecture(target).hasBlockScaledMma}));
    manager.addPass(createLowerMath());
    manager.addPass(createExpandMath());
    manager.addPass(createLowerConversions());
    manager.addPass(createExpandConversions());
    manager.addPass(createLowerAccesses());
    manager.addPass(createExpandBatches());
    manager.addPass(createLowerStreamK());
    manager.addPass(createOutlineLaunches());
    addLLVMConversionPasses(manager,
                            NVVM::NVVMDialect::getDialectNamespace().str());
    manager.addPass(createConvertNVVMToLLVMPass());
  }

  Value beginGpuKernel(Emitter &b, Operation *function,
                       int32_t threads) const override {
    function->setAttr("nvvm.kernel", b.getUnitAttr());
    function->setAttr("nvvm.maxntid", b.getDenseI32ArrayAttr({threads, 1, 1}));
    Type i32 = b.getI32Type(), i64 = b.getI64Type();
    Value block = b.make<LLVM::ZExtOp>(i64, b.make<NVVM::BlockIdXOp>(i32));
    Value thread = b.make<LLVM::ZExtOp>(i64, b.make<NVVM::ThreadIdXOp>(i32));
    return b.make<LLVM::AddOp>(
        b.make<LLVM::MulOp>(block, b.make<LLVM::ConstantOp>(i64, threads)),
        thread);
  }
  SmallVector<StringRef> getLLVMFlags() const override {
    // An address in shared memory then takes one register and not two.
    return {"nvptx-short-ptr"};
  }
  std::shared_ptr<Assembler> findAssembler() const override {
    return findPtxas();
  }

  void planMemory(KernelOp kernel, const Workload &work) const override {
    setSharedMemoryPlan(kernel, planSharedMemory(getSchedule(kernel), work));
  }
  std::optional<Schedule>
  scheduleReordering(const Layout &source, int64_t block,
                     const Target &target) const override {
    return nvidia::scheduleReordering(source, block, target);
  }
};
} // namespace

const Backend &nvidia::getBackend() {
  static const NvidiaBackend backend;
  return backend;
}
