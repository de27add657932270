#include "qgemm/Pipelines/Pipelines.h"

using namespace mlir;

void qgemm::buildTilePipeline(OpPassManager &manager, const Target &target) {}
void qgemm::buildToX86Pipeline(OpPassManager &manager, const Target &target) {}
void qgemm::buildToNVVMPipeline(OpPassManager &manager, const Target &target) {}
void qgemm::buildEmulationPipeline(OpPassManager &manager,
                                   const Target &target) {}
