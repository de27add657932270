#include "Invariants.h"

#include "Claims.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "qgemm/Embedding/Passes.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::host;

bool host::isMarkedConstant(BlockArgument argument) {
  auto function =
      dyn_cast<FunctionOpInterface>(argument.getOwner()->getParentOp());
  return function && argument.getOwner()->isEntryBlock() &&
         function.getArgAttr(argument.getArgNumber(), kConstantAttr);
}

SmallVector<FunctionOpInterface> host::findHostFunctions(Operation *root) {
  llvm::SetVector<FunctionOpInterface> functions;
  root->walk([&](Operation *op) {
    if (isOurs(op))
      if (auto function = op->getParentOfType<FunctionOpInterface>())
        functions.insert(function);
  });
  return llvm::to_vector(functions);
}

SmallVector<MatmulOp> host::findProducts(FunctionOpInterface function) {
  SmallVector<MatmulOp> products;
  function.walk([&](MatmulOp op) {
    if (!op->getParentOfType<GroupedOp>() && !op->getParentOfType<BatchOp>())
      products.push_back(op);
  });
  return products;
}

bool Invariants::isInvariant(Operation *op,
                             SymbolTableCollection &symbols) const {
  if (auto address = dyn_cast<memref::GetGlobalOp>(op)) {
    auto global = symbols.lookupNearestSymbolFrom<memref::GlobalOp>(
        op, address.getNameAttr());
    return global && global.getConstant();
  }
  // By name, so that a host need not link that dialect.
  if (op->getName().getStringRef() == "ml_program.global_load_const")
    return true;
  bool computes =
      isa_and_present<arith::ArithDialect, linalg::LinalgDialect,
                      math::MathDialect, tensor::TensorDialect, QGemmDialect>(
          op->getDialect()) &&
      isMemoryEffectFree(op);
  // Dequantized weights would take several times the memory.
  return (computes || isa<bufferization::ToTensorOp>(op)) &&
         !isa<DequantizeOp>(op) && op->getNumResults() != 0 &&
         llvm::all_of(getInputs(op),
                      [&](Value input) { return contains(input); });
}

Invariants::Invariants(FunctionOpInterface function) : function(function) {
  SymbolTableCollection symbols;
  function.getFunctionBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
    bool found = isInvariant(op, symbols);
    if (found)
      ops.insert({op, ops.size()});
    return found || isa<linalg::LinalgOp, GroupedOp, BatchOp>(op) ||
                   op->hasTrait<OpTrait::IsIsolatedFromAbove>()
               ? WalkResult::skip()
               : WalkResult::advance();
  });
}

bool Invariants::contains(Value value) const {
  auto argument = dyn_cast<BlockArgument>(value);
  return argument ? isMarkedConstant(argument)
                  : ops.contains(value.getDefiningOp());
}

bool Invariants::canKeep(Value value) const {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && type.hasStaticShape() && !type.getEncoding() &&
         type.getNumElements() != 0 && contains(value);
}

/// Whether it is a reduction, which may since be reshaped and converted.
static bool isSum(Operation *op) {
  auto loops = dyn_cast<linalg::LinalgOp>(op);
  if (loops && loops.getNumDpsInputs() == 1 &&
      llvm::all_of(loops.getIndexingMapsArray(),
                   std::mem_fn(&AffineMap::isIdentity)))
    op = op->getOperand(0).getDefiningOp();
  while (isa_and_present<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op))
    op = op->getOperand(0).getDefiningOp();
  loops = dyn_cast_if_present<linalg::LinalgOp>(op);
  return loops && loops.getNumReductionLoops() != 0;
}

SmallVector<Value> Invariants::findWeights() const {
  llvm::SetVector<Value> weights;
  auto add = [&](Value value) {
    // A kernel reads the storage in place.
    if (auto unpack = value.getDefiningOp<UnpackOp>())
      value = unpack.getStorage();
    if (canKeep(value) && value.getDefiningOp() &&
        value.getDefiningOp()->getNumOperands() != 0)
      weights.insert(value);
  };
  for (MatmulOp product : findProducts(function))
    if (!ops.contains(product))
      llvm::for_each(product->getOperands().drop_back(), add);
  function->walk([&](GroupedOp op) { llvm::for_each(op.getExperts(), add); });
  for (Operation *op : llvm::make_first_range(ops))
    if (isSum(op) && !llvm::all_of(op->getUsers(), [&](Operation *user) {
          return ops.contains(user);
        }))
      llvm::for_each(op->getResults(), add);
  return llvm::to_vector(weights);
}

SmallVector<Operation *> Invariants::getSlice(ArrayRef<Value> values) const {
  llvm::SetVector<Operation *> slice;
  auto add = [&](Value value) {
    if (Operation *op = value.getDefiningOp())
      slice.insert(op);
  };
  llvm::for_each(values, add);
  for (size_t i = 0; i < slice.size(); ++i)
    llvm::for_each(getInputs(slice[i]), add);
  auto sorted = llvm::to_vector(slice);
  llvm::sort(sorted, [&](Operation *a, Operation *b) {
    return ops.lookup(a) < ops.lookup(b);
  });
  return sorted;
}
