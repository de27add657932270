// This back end's passes, in the order in which they run. The top of each
// pass's source file describes it.

#ifndef QGEMM_GENERIC_PASSES_TD
#define QGEMM_GENERIC_PASSES_TD

include "mlir/Pass/PassBase.td"

class Generic_Pass<string name, string what>
    : Pass<"qgeneric-" # name, "::mlir::ModuleOp"> {
  let summary = "(internal) " # what;
  let dependentDialects = ["::mlir::qgemm::tile::generic::GenericDialect"];
}

def PeelKLoop : Generic_Pass<"peel-k-loop",
  "Give the end of a ragged K a loop of its own">;
def MarkInBounds : Generic_Pass<"mark-in-bounds",
  "Mark the loads that a matmul's loops keep in bounds">;
def PackPanels : Generic_Pass<"pack-panels",
  "Decode a matmul's operands into buffers, in the instruction's order">;
def BufferizeTiles : Generic_Pass<"bufferize-tiles",
  "Move the tiles that loops carry into buffers">;
def Vectorize : Generic_Pass<"vectorize",
  "Turn each store of a tile into loops over vectors">;
def FormPackedLoads : Generic_Pass<"form-packed-loads",
  "Load narrow weights as one 32-bit word for each lane">;
def SinkBroadcasts : Generic_Pass<"sink-broadcasts",
  "Compute on a block's scale before it is repeated over the lanes">;
def Prefetch : Generic_Pass<"prefetch", "Prefetch the weights">;
def ExpandMaskedAccesses : Generic_Pass<"expand-masked-accesses",
  "Move narrow elements under a mask as whole words, and a remainder">;
def OutlineTasks : Generic_Pass<"outline-tasks",
  "Make each kernel a function that the runtime's threads call">;

#endif // QGEMM_GENERIC_PASSES_TD
