// The AArch64 targets, and the instructions that each has.

#include "Passes.h"
#include "qgemm/Backend/Generic/CpuBackend.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::arm;

/// Both operands are signed, so such weights cannot be made unsigned bytes.
static bool needsSign(const Product &product) {
  return product.getLargestRhsByte() > INT8_MAX;
}

namespace {
class ArmBackend final : public generic::CpuBackend {
  /// The runtime's dispatcher must know each of these features too.
  ArrayRef<Target> getTargets() const override {
    auto describe = [&](StringRef name, StringRef features) -> Target {
      return {.name = name,
              .backend = this,
              .triple = "aarch64-unknown-linux-gnu",
              .processor = "generic",
              .features = features,
              .convertsF16 = true,
              .vectorBytes = 16,
              .vectorRegisters = 32};
    };
    static const Target targets[] = {describe("neon-dot", "+dotprod"),
                                     describe("neon-i8mm", "+dotprod,+i8mm")};
    return targets;
  }

  void registerPasses() const override { registerArmPasses(); }
  void registerDialects(DialectRegistry &registry) const override {
    CpuBackend::registerDialects(registry);
    registry.insert<ArmDialect>();
  }
  TargetAttrInterface getTargetAttr(MLIRContext *context,
                                    const Target &target) const override {
    return TargetAttr::get(context, target.name);
  }

  SmallVector<Instruction> listInstructions(const Product &product,
                                            const Target &target,
                                            int64_t lanes) const override {
    SmallVector<Instruction> instructions =
        CpuBackend::listInstructions(product, target, lanes);
    if (!product.isBytes())
      return instructions;
    if (needsSign(product))
      llvm::erase_if(instructions, [](Instruction each) {
        return each.getInfo().rhsElement.isInteger(8);
      });
    MLIRContext *context = product.lhs.data.getContext();
    instructions.insert(instructions.begin(), SdotAttr::get(context, lanes));
    if (target.features.contains("+i8mm"))
      instructions.insert(instructions.begin(), SmmlaAttr::get(context, lanes));
    return instructions;
  }

  int64_t getRhsOffset(const Product &product) const override {
    return product.getRhsOffset() + (needsSign(product) ? INT8_MIN : 0);
  }

  std::optional<PackedForm> getPackedForm(const Target &target, Type element,
                                          Encoding encoding) const override {
    std::optional<PackedForm> form =
        CpuBackend::getPackedForm(target, element, encoding);
    if (form && element.isInteger(8))
      return PackedForm{form->layout, encoding, 0};
    return form;
  }

  void addDecodingPasses(OpPassManager &manager) const override {
    manager.addPass(createDecodeByLookup());
  }
};
} // namespace

const Backend &arm::getBackend() {
  static const ArmBackend backend;
  return backend;
}
