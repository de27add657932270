// The back end for any CPU that LLVM knows, and the passes of every CPU.

#include "Transforms/Passes.h"
#include "mlir/Transforms/Passes.h"
#include "qgemm/Backend/Generic/CpuBackend.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::generic;

void CpuBackend::registerDialects(DialectRegistry &registry) const {
  registry.insert<GenericDialect>();
}

SmallVector<Instruction> CpuBackend::listInstructions(const Product &product,
                                                      const Target &,
                                                      int64_t lanes) const {
  constexpr int64_t kTableLanes = 8;
  Builder b(product.lhs.data.getContext());
  SmallVector<Instruction> instructions;
  if (product.isBytes())
    instructions.push_back(b.getAttr<Dot4Attr>(lanes));
  Type sum = product.isInteger() ? Type(b.getI32Type()) : b.getF32Type();
  instructions.push_back(b.getAttr<FmaAttr>(lanes, sum));
  instructions.push_back(b.getAttr<InnerAttr>(lanes, sum));
  // It wins only on large tiles, which the heuristics look for.
  if (product.isBytes() && product.isInteger() &&
      product.rhs.getElementType().isInteger(2))
    instructions.push_back(b.getAttr<TableAttr>(kTableLanes));
  return instructions;
}

Instruction CpuBackend::getInstruction(const Schedule &schedule,
                                       const Product &product,
                                       const Target &target) const {
  for (Instruction each :
       listInstructions(product, target, schedule.vector[kColumn]))
    if (each.getName() == schedule.instruction)
      return each;
  return nullptr;
}

const Subgroup &CpuBackend::getSubgroup() const {
  static const Subgroup oneThread;
  return oneThread;
}

void CpuBackend::addStagingPasses(OpPassManager &manager) const {
  // Two matmuls of the same activations then decode them once.
  manager.addPass(createCSEPass());
  manager.addPass(createPeelKLoop());
  manager.addPass(createMarkInBounds());
  manager.addPass(createPackPanels());
}

void CpuBackend::addLoweringPasses(OpPassManager &manager, const Target &,
                                   bool emulate) const {
  manager.addPass(createBufferizeTiles());
  manager.addPass(createVectorize());
  manager.addPass(createLowerIndirect());
  // Those use a back end's own instructions.
  if (!emulate)
    addDecodingPasses(manager);
  // The steps that share a word then load it once.
  manager.addPass(createCSEPass());
  manager.addPass(createFormPackedLoads());
  manager.addPass(createSinkBroadcasts());
  manager.addPass(createPrefetch());

  manager.addPass(createLowerGroups());
  manager.addPass(createLowerMma({emulate}));
  manager.addPass(createExpandMath());
  manager.addPass(createExpandConversions());
  if (!emulate)
    addConversionPasses(manager);
  manager.addPass(createLowerAccesses());
  manager.addPass(createExpandMaskedAccesses());
  manager.addPass(createExpandBatches());
  manager.addPass(createOutlineTasks());
  addLLVMConversionPasses(manager);
}

namespace {
class GenericBackend final : public CpuBackend {
  ArrayRef<Target> getTargets() const override {
    static const Target target = {.name = "generic",
                                  .backend = this,
                                  .vectorBytes = 16,
                                  .vectorRegisters = 16};
    return target;
  }
  TargetAttrInterface getTargetAttr(MLIRContext *context,
                                    const Target &target) const override {
    return TargetAttr::get(context, target.name);
  }

  void registerPasses() const override { registerGenericPasses(); }
};
} // namespace

const Backend &generic::getBackend() {
  static const GenericBackend backend;
  return backend;
}
