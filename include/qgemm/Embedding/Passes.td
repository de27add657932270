#ifndef QGEMM_EMBEDDING_PASSES_TD
#define QGEMM_EMBEDDING_PASSES_TD

include "mlir/Pass/PassBase.td"

def OutlineRegions : Pass<"qtile-outline-regions", "::mlir::ModuleOp"> {
  let summary = "(internal) Move each run of our ops out of a host's function";
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::func::FuncDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::scf::SCFDialect",
    "::mlir::tensor::TensorDialect"];
}

def LinkRegions : Pass<"qtile-link-regions", "::mlir::ModuleOp"> {
  let summary = "(internal) Bring the lowered regions back, and call them";
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::bufferization::BufferizationDialect",
    "::mlir::cf::ControlFlowDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::memref::MemRefDialect"];
}

#endif // QGEMM_EMBEDDING_PASSES_TD
