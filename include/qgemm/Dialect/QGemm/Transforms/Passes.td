#ifndef QGEMM_PASSES_TD
#define QGEMM_PASSES_TD

include "mlir/Pass/PassBase.td"

def Decompose : Pass<"qgemm-decompose", "::mlir::ModuleOp"> {
  let summary = "Rewrite the public ops as linalg, arith, math and tensor ops";
  let description = [{
    The result needs nothing of ours, so another compiler can take it. Narrow
    floats are only moved and bitcast, since upstream's conversions are wrong
    for some codes. Other ops are left alone, and dynamic sizes are not checked.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::math::MathDialect", "::mlir::tensor::TensorDialect"];
}

#endif // QGEMM_PASSES_TD
