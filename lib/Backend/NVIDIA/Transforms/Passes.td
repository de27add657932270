// This back end's passes, in the order in which they run. The top of each
// pass's source file describes it.

#ifndef QGEMM_NVIDIA_PASSES_TD
#define QGEMM_NVIDIA_PASSES_TD

include "mlir/Pass/PassBase.td"

class Nvidia_Pass<string name, string what>
    : Pass<"qnvidia-" # name, "::mlir::ModuleOp"> {
  let summary = "(internal) " # what;
  let dependentDialects = ["::mlir::qgemm::tile::nvidia::NvidiaDialect"];
}

def Multibuffer : Nvidia_Pass<"multibuffer",
  "Send the K loop's loads through a multi-stage pipeline in shared memory">;
def SplitK : Nvidia_Pass<"split-k",
  "Give a block its part of each K loop, for split-K or stream-K">;
def WarpSpecialize : Nvidia_Pass<"warp-specialize",
  "Give the copies to producer warps, and the rest to consumer warps">;
def PrefetchEpilogue : Nvidia_Pass<"prefetch-epilogue",
  "Let the producer prefetch what the epilogue will read">;
def PingPong : Nvidia_Pass<"ping-pong",
  "Let two consumers take the tiles in turn">;
def DependentLaunch : Nvidia_Pass<"dependent-launch",
  "Overlap a kernel's start with the end of the one before it">;
def UseTensorMemory : Nvidia_Pass<"use-tensor-memory",
  "Put tcgen05's accumulators in a pipeline of tensor memory">;
def SplitMmaWarp : Nvidia_Pass<"split-mma-warp",
  "Give the tcgen05 MMAs a warp of their own">;
def SplitTmaWarp : Nvidia_Pass<"split-tma-warp",
  "Give the TMA copies a producer warp of their own">;
def LowerCopies : Nvidia_Pass<"lower-copies",
  "Turn asynchronous copies into TMA and cp.async instructions">;
def Distribute : Nvidia_Pass<"distribute",
  "Give each thread its fragments of every tile">;
def MergeKernels : Nvidia_Pass<"merge-kernels",
  "Run a kernel of few rows at the start of the scan that follows it">;
def OverlapPromotion : Nvidia_Pass<"overlap-promotion",
  "Delay each wait for wgmma, so that the next step starts beside it">;
def LowerMatrixAccesses : Nvidia_Pass<"lower-matrix-accesses",
  "Compute the addresses of ldmatrix, stmatrix and wgmma descriptors">;
def UnpackInRegisters : Nvidia_Pass<"unpack-in-registers",
  "Decode narrow elements a 32-bit register at a time">;
def LowerSplitK : Nvidia_Pass<"lower-split-k",
  "Reduce partial tiles through distributed shared memory">;
def LowerPipelines : Nvidia_Pass<"lower-pipelines",
  "Turn pipelines into mbarriers and phases">;
def LowerTcgen05 : Nvidia_Pass<"lower-tcgen05",
  "Emit tcgen05's allocation, copies, MMAs and loads, with their fences">;
def LowerWarpSpecialize : Nvidia_Pass<"lower-warp-specialize",
  "Turn roles into branches on the warp's number">;
def LowerWgmma : Nvidia_Pass<"lower-wgmma",
  "Emit wgmma with its fences, commits and waits">;
def LowerMath : Nvidia_Pass<"lower-math",
  "Compute transcendental functions on the special-function unit">;
def LowerConversions : Nvidia_Pass<"lower-conversions",
  "Convert from f32 with the instructions that the target has">;
def LowerStreamK : Nvidia_Pass<"lower-stream-k",
  "Cut the last wave's tiles along K, and reduce them through the workspace">;
def OutlineLaunches : Nvidia_Pass<"outline-launches",
  "Make each kernel a GPU function, and launch it">;

#endif // QGEMM_NVIDIA_PASSES_TD
