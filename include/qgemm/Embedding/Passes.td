#ifndef QGEMM_EMBEDDING_PASSES_TD
#define QGEMM_EMBEDDING_PASSES_TD

include "mlir/Pass/PassBase.td"

defvar TensorDialects = [
  "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
  "::mlir::tensor::TensorDialect"];

def QuantizeActivations : Pass<"qgemm-quantize-activations", "::mlir::ModuleOp"> {
  let summary = "Quantize float activations to int8 where the weights are integers";
  let description = [{
    The blocks along K are those of the weights' scales. This changes the
    results, as ONNX Runtime's accuracy level 4 does, so no pipeline runs it
    unasked.
  }];
}

def ShiftZeroPoints : Pass<"qtile-shift-zero-points", "::mlir::ModuleOp"> {
  let summary = "(internal) Move the activations' zero points into an epilogue";
  let dependentDialects = TensorDialects;
}

def CollapseEpilogues : Pass<"qtile-collapse-epilogues", "::mlir::ModuleOp"> {
  let summary = "(internal) Move elementwise ops ahead of the reshape of a product";
  let dependentDialects = TensorDialects;
}

def PackWeights : Pass<"qtile-pack-weights", "::mlir::ModuleOp"> {
  let summary = "(internal) Give constant weights the target's layout";
  let dependentDialects = TensorDialects;
}

def FoldWeights : Pass<"qtile-fold-weights", "::mlir::ModuleOp"> {
  let summary = "(internal) Compute at compile time what products take from constants";
  let dependentDialects = TensorDialects;
}

def HoistWeights : Pass<"qtile-hoist-weights", "::mlir::ModuleOp"> {
  let summary = "(internal) Compute in an initializer what is the same in every call";
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::bufferization::BufferizationDialect",
    "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect"];
}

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
