// This back end's passes, in the order in which they run. The top of each
// pass's source file describes it.

#ifndef QGEMM_ARM_PASSES_TD
#define QGEMM_ARM_PASSES_TD

include "mlir/Pass/PassBase.td"

class Arm_Pass<string name, string what>
    : Pass<"qarm-" # name, "::mlir::ModuleOp"> {
  let summary = "(internal) " # what;
  let dependentDialects = ["::mlir::qgemm::tile::arm::ArmDialect"];
}

def DecodeByLookup : Arm_Pass<"decode-by-lookup",
  "Decode elements of up to 4 bits to bytes with `tbl`">;

#endif // QGEMM_ARM_PASSES_TD
