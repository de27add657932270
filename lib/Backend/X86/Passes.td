// This back end's passes, in the order in which they run. The top of each
// pass's source file describes it.

#ifndef QGEMM_X86_PASSES_TD
#define QGEMM_X86_PASSES_TD

include "mlir/Pass/PassBase.td"

class X86_Pass<string name, string what>
    : Pass<"qx86-" # name, "::mlir::ModuleOp"> {
  let summary = "(internal) " # what;
  let dependentDialects = ["::mlir::qgemm::tile::x86::X86Dialect"];
}

def DecodeByLookup : X86_Pass<"decode-by-lookup",
  "Decode elements of up to 4 bits with a table in a register">;
def FuseSubBlockScales : X86_Pass<"fuse-sub-block-scales",
  "Multiply by integer scales while widening the sums of vpmaddubsw">;
def PackBytes : X86_Pass<"pack-bytes",
  "Truncate words to bytes with one permutation">;
def WidenFromMemory : X86_Pass<"widen-from-memory",
  "Convert decoded halves to floats through the stack">;

#endif // QGEMM_X86_PASSES_TD
