#ifndef QGEMM_WHOLEPROGRAM_PASSES_TD
#define QGEMM_WHOLEPROGRAM_PASSES_TD

include "mlir/Pass/PassBase.td"

class WholeProgramPass<string name, string what> : Pass<name, "::mlir::ModuleOp"> {
  let summary = "(internal) " # what;
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::cf::ControlFlowDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect",
    "::mlir::tensor::TensorDialect"];
}

def SplitShapes : WholeProgramPass<"qhost-split-shapes",
    "Add a function that gives the sizes of the program's results">;

def CheckAccesses : WholeProgramPass<"qhost-check-accesses",
    "Assert what upstream's ops leave undefined: sizes, indices and divisors">;

def FuseLoops : WholeProgramPass<"qhost-fuse-loops",
    "Fuse elementwise ops into their only users">;

def FreeBuffers : WholeProgramPass<"qhost-free-buffers",
    "Free each buffer after its last use">;

def OutlineLoops : WholeProgramPass<"qhost-outline-loops",
    "Make each linalg op a function of loops, which equal ops share">;

def ExpandArithmetic : WholeProgramPass<"qhost-expand-arithmetic",
    "Expand narrow conversions, and the math that should vectorize">;

def BindCall : WholeProgramPass<"qhost-bind-call",
    "Take arguments from the runtime, and give it results and failures">;

def ConvertHost : WholeProgramPass<"qhost-convert-to-llvm",
    "Run upstream's conversions, and add the C entry">;

#endif // QGEMM_WHOLEPROGRAM_PASSES_TD
