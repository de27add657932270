// The x86 targets, and the instructions that each has.

#include "Passes.h"
#include "qgemm/Backend/Generic/CpuBackend.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::x86;

static bool isNarrowFloat(const Operand &side) {
  auto type = dyn_cast<FloatType>(side.getElementType());
  return type && type.getWidth() <= 8;
}

namespace {
class X86Backend final : public generic::CpuBackend {
  Target describe(StringRef name, int64_t vectorBytes, int64_t vectorRegisters,
                  StringRef features) const {
    return {.name = name,
            .backend = this,
            .triple = "x86_64-unknown-linux-gnu",
            .processor = "x86-64",
            .features = features,
            .convertsF16 = true,
            .vectorBytes = vectorBytes,
            .vectorRegisters = vectorRegisters};
  }

  /// The runtime's dispatcher must know each of these features too.
  ArrayRef<Target> getTargets() const override {
    static const Target targets[] = {
        describe("avx2", 32, 16, "+avx2,+fma,+f16c"),
        describe("avx-vnni", 32, 16, "+avx2,+fma,+f16c,+avxvnni"),
        describe("avx512-vnni", 64, 32,
                 "+avx2,+fma,+f16c,+avx512f,+avx512bw,+avx512dq,+avx512vl,"
                 "+avx512vnni"),
        describe("avx512-bf16", 64, 32,
                 "+avx2,+fma,+f16c,+avx512f,+avx512bw,+avx512dq,+avx512vl,"
                 "+avx512vnni,+avx512bf16")};
    return targets;
  }

  TargetAttrInterface getTargetAttr(MLIRContext *context,
                                    const Target &target) const override {
    return TargetAttr::get(context, target.name);
  }
  void registerDialects(DialectRegistry &registry) const override {
    registry.insert<X86Dialect>();
    CpuBackend::registerDialects(registry);
  }
  void registerPasses() const override { registerX86Passes(); }

  SmallVector<Instruction> listInstructions(const Product &product,
                                            const Target &target,
                                            int64_t lanes) const override {
    constexpr int64_t kAvx2Lanes = 8;
    Builder b(product.lhs.data.getContext());
    SmallVector<Instruction> instructions;
    if (product.isBytes()) {
      if (target.features.contains("vnni"))
        instructions.push_back(b.getAttr<VpdpbusdAttr>(lanes));
      // Its sums have 16 bits, and must last for a word of the weights.
      int64_t largest = std::max<int64_t>(product.getLargestRhsByte(), 1);
      if (largest < 16 * getElementBits(product.rhs.getElementType()))
        instructions.push_back(b.getAttr<VpmaddubswAttr>(largest));
      instructions.push_back(b.getAttr<VpmaddwdAttr>(kAvx2Lanes));
    }
    // It flushes subnormals, which no product of two narrow floats is.
    if (target.features.contains("+avx512bf16") && isNarrowFloat(product.lhs) &&
        isNarrowFloat(product.rhs) &&
        generic::getScaleRun(product) >= generic::kShortestStep)
      instructions.push_back(b.getAttr<Vdpbf16psAttr>(lanes));
    llvm::append_range(instructions,
                       CpuBackend::listInstructions(product, target, lanes));
    return instructions;
  }

  void addDecodingPasses(OpPassManager &manager) const override {
    manager.addPass(createDecodeByLookup());
    manager.addPass(createFuseSubBlockScales());
  }
  void addConversionPasses(OpPassManager &manager) const override {
    manager.addPass(createPackBytes());
    manager.addPass(createWidenFromMemory());
  }
};
} // namespace

const Backend &x86::getBackend() {
  static const X86Backend backend;
  return backend;
}
