// What every CPU back end shares: heuristics, weight packing and the lowering
// to vector code. One for a particular instruction set derives from this class,
// and adds its targets and its instructions.

#ifndef QGEMM_BACKEND_GENERIC_CPUBACKEND_H
#define QGEMM_BACKEND_GENERIC_CPUBACKEND_H

#include "qgemm/Dialect/Tile/Transforms/Backend.h"

namespace mlir::qgemm::tile::generic {

/// Every K step is a multiple of this.
inline constexpr int64_t kShortestStep = 16;

/// Weights with this many rows or fewer are multiplied fastest along K.
inline constexpr int64_t kMostInnerColumns = 8;

/// The 32-bit accumulators in the target's widest vector.
inline int64_t getLanes(const Target &target) { return target.vectorBytes / 4; }

/// The K that a floating-point partial accumulator can cover between scales.
inline int64_t getScaleRun(const Product &product) {
  return product.getConstantScaleK(128);
}

class CpuBackend : public Backend {
public:
  /// The target's instructions that can compute `product`, the fastest first.
  /// Each has `lanes` lanes unless it exists at only one width. This class
  /// lists the portable ones, which an override should append to its own.
  virtual SmallVector<Instruction> listInstructions(const Product &product,
                                                    const Target &target,
                                                    int64_t lanes) const;
  /// Passes that speed up decoding. They run on the output of
  /// qgeneric-vectorize.
  virtual void addDecodingPasses(OpPassManager &manager) const {}
  /// Passes that speed up conversions. They run on the output of
  /// qtile-expand-conversions.
  virtual void addConversionPasses(OpPassManager &manager) const {}

  /// Adds the dialect of the portable instructions.
  void registerDialects(DialectRegistry &registry) const override;

  llvm::Expected<Variants> scheduleMatmul(const Workload &work,
                                          const Target &target,
                                          StringRef hint) const override;
  llvm::Expected<Schedule>
  scheduleElementwise(const Layout &layout, unsigned elementBits, int64_t block,
                      const Target &target) const override;
  Schedule scheduleReduction(int64_t length,
                             const Target &target) const override;
  Schedule scheduleRows(int64_t length, int64_t block,
                        const Target &target) const override;
  Schedule scheduleScan(const Target &) const override { return {}; }
  SmallVector<Schedule, 0> listTuningCandidates(const Workload &work,
                                                const Target &target,
                                                const Variants &untuned,
                                                int64_t rows) const override;
  /// Null if the schedule's instruction is not among those listed.
  Instruction getInstruction(const Schedule &schedule, const Product &product,
                             const Target &target) const override;
  std::optional<PackedForm> getPackedForm(const Target &target, Type element,
                                          Encoding encoding) const override;

  bool needsRowSums(const Product &product) const override;
  /// The byte instructions take unsigned weights.
  int64_t getRhsOffset(const Product &product) const override {
    return product.getRhsOffset();
  }
  PartialProduct emitDot(Emitter &b, ScaledDotOp op,
                         const Product &decoded) const override;
  const Subgroup &getSubgroup() const override;
  void addStagingPasses(OpPassManager &manager) const override;
  void addLoweringPasses(OpPassManager &manager, const Target &target,
                         bool emulate) const override;
};

} // namespace mlir::qgemm::tile::generic

#endif // QGEMM_BACKEND_GENERIC_CPUBACKEND_H
