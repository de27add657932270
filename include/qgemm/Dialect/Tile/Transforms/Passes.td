// The vendor-free passes, in the order in which they run. The top of each
// pass's source file describes it.

#ifndef QGEMM_TILE_PASSES_TD
#define QGEMM_TILE_PASSES_TD

include "mlir/Pass/PassBase.td"

class Tile_Pass<string name, string what>
    : Pass<"qtile-" # name, "::mlir::ModuleOp"> {
  let summary = "(internal) " # what;
  let dependentDialects = ["::mlir::qgemm::tile::TileDialect"];
}

// From a graph of tensors to scheduled kernels.

def InlineBatches : Tile_Pass<"inline-batches",
  "Inline each qgemm.batch once, for whichever problem is current">;
def InlineGroups : Tile_Pass<"inline-groups",
  "Inline each qgemm.grouped as work on all rows, between markers">;
def CheckShapes : Tile_Pass<"check-shapes",
  "Turn the rules on dynamic sizes into run-time checks">;
def FuseEpilogue : Pass<"qgemm-fuse-epilogue", "::mlir::ModuleOp"> {
  let summary = "Put each product or row op and what can share its kernel in a qgemm.fused";
  let dependentDialects = ["::mlir::qgemm::tile::TileDialect"];
}
def BatchProducts : Tile_Pass<"batch-products",
  "Make one launch of products that share their lhs and differ in their N">;
def SplitActivations : Tile_Pass<"split-activations",
  "Split activations that no operand type holds into bf16 terms">;
def DecodeAhead : Tile_Pass<"decode-ahead",
  "Decode activations once, ahead of a matmul that cannot take them as they are">;
def ExpandGraph : Tile_Pass<"expand-graph",
  "Split ops into reductions, matmuls and elementwise work">;
def FormKernels : Tile_Pass<"form-kernels",
  "Assign memory to tensors, and group the ops into kernels">;
def WidenScalesAhead : Tile_Pass<"widen-scales-ahead",
  "Convert narrow scales to f32 ahead of a matmul that would copy them slowly">;
def DecodeWeightsAhead : Tile_Pass<"decode-weights-ahead",
  "Decode weights once into the workspace, in calls with so many rows that it pays">;
def SelectSchedules : Tile_Pass<"select-schedules",
  "Choose each kernel's schedules, or say why the target cannot run it">;
def PlaceProducers : Tile_Pass<"place-producers",
  "Let a product compute its own lhs, where that costs less than a kernel ahead">;
def PlaceQuantizers : Tile_Pass<"place-quantizers",
  "Quantize after a product, where that costs less than its epilogue does">;
def PlaceGathers : Tile_Pass<"place-gathers",
  "Let a product gather its own rows, where that costs less than a kernel ahead">;
def CheckIndices : Tile_Pass<"check-indices",
  "Check the indices of gathers and routes on the host, where it can read them">;

// Tiling.

def LowerRoutes : Tile_Pass<"lower-routes",
  "Turn each qgemm.route into a counting sort, with a task for each group">;
def TileKernels : Tile_Pass<"tile", "Make the loops over tiles and over K">;
def FlattenGroups : Tile_Pass<"flatten-groups",
  "Make a grouped kernel's loop run over the tiles of every group">;
def PlaceScales : Tile_Pass<"place-scales",
  "Apply each scale after the K loop, to a partial accumulator, or in decoding">;
def RasterizeTiles : Tile_Pass<"rasterize-tiles",
  "Number the tiles, and loop over one thread's or block's share">;

// Pipelining.

def UnrollKSteps : Tile_Pass<"unroll-k-steps",
  "Unroll the K loop until one iteration covers one pipeline stage">;
def SoftwarePipeline : Tile_Pass<"software-pipeline",
  "Issue copies several iterations ahead, where warps are not specialized">;
def UnrollMainloop : Tile_Pass<"unroll-mainloop",
  "Unroll the loop that issues the MMAs, over several pipeline stages">;

// From fragments to the LLVM dialect.

def LowerIndirect : Tile_Pass<"lower-indirect",
  "Look up each row that is read through indices">;
def LowerGroups : Tile_Pass<"lower-groups",
  "Read the groups' offsets or counts, and zero the rows in no group">;
def LowerMma : Tile_Pass<"lower-mma",
    "Emit the synchronous multiply-accumulate instructions"> {
  let options = [Option<"emulate", "emulate", "bool", "false",
                        "Compute the same results without the instructions">];
}
def ExpandMath : Tile_Pass<"expand-math",
  "Approximate transcendental functions by polynomials">;
def ExpandConversions : Tile_Pass<"expand-conversions",
  "Write the float conversions that the target lacks as integer ops">;
def LowerAccesses : Tile_Pass<"lower-accesses",
  "Turn reads and writes of fragments into loads and stores of bytes">;
def ExpandBatches : Tile_Pass<"expand-batches",
  "Repeat the host code for each problem, and let each task find its own">;
def LowerCalls : Tile_Pass<"lower-calls",
  "Read and write the QGemmCall, and return early on errors">;
def ConvertToLLVM : Tile_Pass<"convert-to-llvm",
    "Convert what is left with upstream's patterns"> {
  let options = [ListOption<"legalDialects", "legal-dialects", "std::string",
                            "Dialects to leave as they are">];
}

#endif // QGEMM_TILE_PASSES_TD
