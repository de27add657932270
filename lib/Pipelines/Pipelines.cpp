#include "qgemm/Pipelines/Stages.h"

#include "Passes.h"
#include "mlir/Transforms/Passes.h"
#include "qgemm/Dialect/QGemm/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Backend.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Embedding/Passes.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

void qgemm::buildGraphPipeline(OpPassManager &manager, const Target &target) {
  manager.addPass(pipelines::createSetTarget({target.name.str()}));
  manager.addPass(createInlineBatches());
  manager.addPass(createInlineGroups());
  manager.addPass(createCheckShapes());
  manager.addPass(createSplitActivations());
  manager.addPass(createCSEPass());
  manager.addPass(createFuseEpilogue());
  manager.addPass(createBatchProducts());
  manager.addPass(createDecodeAhead());
  manager.addPass(createExpandGraph());
  manager.addPass(createCSEPass());
  manager.addPass(createFormKernels());
}

void qgemm::buildTilePipeline(OpPassManager &manager, const Target &target) {
  buildGraphPipeline(manager, target);
  manager.addPass(createPlaceProducers());
  manager.addPass(createPlaceQuantizers());
  manager.addPass(createWidenScalesAhead());
  manager.addPass(createDecodeWeightsAhead());
  manager.addPass(createSelectSchedules());
  manager.addPass(createPlaceGathers());
  manager.addPass(createCheckIndices());
  manager.addPass(createLowerRoutes());
  manager.addPass(createTileKernels());
  manager.addPass(createFlattenGroups());
  manager.addPass(createPlaceScales());
  target.backend->addStagingPasses(manager);
  manager.addPass(createRasterizeTiles());
}

void qgemm::buildLoweringPipeline(OpPassManager &manager,
                                  const Target &target) {
  buildTilePipeline(manager, target);
  target.backend->addLoweringPasses(manager, target, /*emulate=*/false);
}

void qgemm::buildEmulationPipeline(OpPassManager &manager,
                                   const Target &target) {
  buildTilePipeline(manager, target);
  const Target &host = llvm::cantFail(lookupTarget("cpu"));
  manager.addPass(pipelines::createSetTarget({host.name.str()}));
  host.backend->addLoweringPasses(manager, host, /*emulate=*/true);
}

void qgemm::buildOutlinePipeline(OpPassManager &manager, const Target &target) {
  manager.addPass(pipelines::createSetTarget({target.name.str()}));
  manager.addPass(host::createShiftZeroPoints());
  manager.addPass(host::createCollapseEpilogues());
  manager.addPass(host::createPackWeights());
  manager.addPass(host::createFoldWeights());
  manager.addPass(host::createHoistWeights());
  manager.addPass(host::createOutlineRegions());
}

void qgemm::buildLinkPipeline(OpPassManager &manager) {
  manager.addPass(host::createLinkRegions());
  // What no kernel took, such as the packing of a narrow argument.
  manager.addPass(createDecompose());
}
