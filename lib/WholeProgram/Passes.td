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

def SplitReductions : WholeProgramPass<"qhost-split-reductions",
    "Give a reduction of a whole tensor a parallel loop">;

def FreeBuffers : WholeProgramPass<"qhost-free-buffers",
    "Free each buffer after its last use">;

def PlaceBuffers : WholeProgramPass<"qhost-place-buffers",
    "Mark the ops whose buffers are in a GPU's memory">;

def ForwardAsserts : WholeProgramPass<"qhost-forward-asserts",
    "Have the host report an assert that fails on a GPU">;

def OutlineLoops : WholeProgramPass<"qhost-outline-loops",
    "Make each linalg op a function of loops, which equal ops share">;

def LowerGpuMemory : WholeProgramPass<"qhost-lower-gpu-memory",
    "Allocate, free and read a GPU's buffers through the runtime">;

def ExpandGpuMath : WholeProgramPass<"qhost-expand-gpu-math",
    "Expand each math function that a GPU has no instruction for">;

def ExpandArithmetic : WholeProgramPass<"qhost-expand-arithmetic",
    "Expand narrow conversions, and the math that should vectorize">;

def BindCall : WholeProgramPass<"qhost-bind-call",
    "Take arguments from the runtime, and give it results and failures">;

def ConvertHost : WholeProgramPass<"qhost-convert-to-llvm",
    "Run upstream's conversions, and add the C entry">;

def LaunchKernels : WholeProgramPass<"qhost-launch-kernels",
    "Make each function of one thread a GPU kernel, and launch it"> {
  let options = [Option<"target", "target", "std::string", "", "The GPU">];
}

#endif // QGEMM_WHOLEPROGRAM_PASSES_TD
