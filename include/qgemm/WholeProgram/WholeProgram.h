// The tools' own host. It takes a function with other ops between the products,
// as a front end writes it, and lowers those with upstream's passes.

#ifndef QGEMM_WHOLEPROGRAM_WHOLEPROGRAM_H
#define QGEMM_WHOLEPROGRAM_WHOLEPROGRAM_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassManager.h"
#include "qgemm/Target/Target.h"

namespace mlir::qgemm::whole {

/// The function while it is lowered, the one that gives its results' sizes, and
/// the QGemmEntry that calls them.
inline constexpr StringLiteral kMainSymbol = "qgemm_main";
inline constexpr StringLiteral kShapesSymbol = "qgemm_shapes";
inline constexpr StringLiteral kEntrySymbol = "qgemm_entry";

/// IREE's attribute for the type of an argument or a result before that was
/// made signless. We use it likewise.
inline constexpr StringLiteral kDeclaredTypeAttr = "iree.abi.encoding";

/// Adds the dialects that a program may use, and the interfaces that lowering
/// needs.
void registerDialects(DialectRegistry &registry);
void registerPasses();

/// Inlines the calls of `entry`, and erases every other function.
LogicalResult inlineCalls(func::FuncOp entry);

/// Makes arguments and results signless, and at least a byte wide.
void legalizeSignature(func::FuncOp function);

/// Emits an error at the first op of a dialect that cannot be lowered.
LogicalResult checkDialects(func::FuncOp function);

/// Adds kShapesSymbol to a module that has kMainSymbol.
void buildShapesPipeline(OpPassManager &manager);

/// Once the kernels are linked: from tensors to the LLVM dialect. For a GPU,
/// the other ops become kernels in a new kDeviceModule, and follow those of
/// kReportAttr in number.
void buildHostPipeline(OpPassManager &manager, const Target &target);

} // namespace mlir::qgemm::whole

#endif // QGEMM_WHOLEPROGRAM_WHOLEPROGRAM_H
