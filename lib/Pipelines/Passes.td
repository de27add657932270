#ifndef QGEMM_PIPELINES_PASSES_TD
#define QGEMM_PIPELINES_PASSES_TD

include "mlir/Pass/PassBase.td"

defvar TargetOption =
    Option<"target", "target", "std::string", [{"cpu"}], "The target's name">;

def SetTarget : Pass<"qtile-set-target", "::mlir::ModuleOp"> {
  let summary = "(internal) Attach to the module the target that later passes read";
  let options = [TargetOption];
}

def Compile : Pass<"qtile-compile", "::mlir::ModuleOp"> {
  let summary = "(internal) Lower whole functions, or else the regions of a host's";
  let options = [TargetOption,
    Option<"inHost", "in-host", "bool", "false", "Keep every function's signature">];
}

#endif // QGEMM_PIPELINES_PASSES_TD
