// Makes one plain function of what a front end has written.

#include "Passes.h"
#include "mlir/Transforms/DialectConversion.h"
#include "qgemm/Support/Scalars.h"

using namespace mlir;
using namespace mlir::qgemm;

/// Of a function once its calls are inlined. A recursive one reaches it too.
static constexpr int64_t kMaxInlinedOps = int64_t{1} << 20;

LogicalResult whole::inlineCalls(func::FuncOp entry) {
  auto module = cast<ModuleOp>(entry->getParentOp());
  if (!entry.getBody().hasOneBlock())
    return entry.emitError("a function must have a body of one block");
  SymbolTable symbols(module);
  // Each call has the number of those that it is within.
  SmallVector<std::pair<func::CallOp, size_t>> calls;
  entry.walk([&](func::CallOp call) { calls.emplace_back(call, 0); });
  size_t functions = llvm::range_size(module.getOps<func::FuncOp>());
  for (int64_t count = 0; !calls.empty();) {
    auto [call, depth] = calls.pop_back_val();
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    if (!callee || !callee.getBody().hasOneBlock())
      return call.emitOpError("needs a callee with a body of one block");
    if (callee == entry || depth >= functions)
      return call.emitOpError("is recursive");
    OpBuilder b(call);
    IRMapping copies;
    copies.map(callee.getArguments(), call.getOperands());
    for (Operation &op : callee.front().without_terminator())
      b.clone(op, copies)->walk([&, depth = depth](Operation *copy) {
        ++count;
        if (auto inner = dyn_cast<func::CallOp>(copy))
          calls.emplace_back(inner, depth + 1);
      });
    if (count > kMaxInlinedOps)
      return entry.emitError() << "the calls hold more than the limit of "
                               << kMaxInlinedOps << " ops";
    tile::replaceOp(
        call,
        llvm::map_to_vector(callee.front().getTerminator()->getOperands(),
                            [&](Value value) { return copies.lookup(value); }));
  }
  for (Operation &op : llvm::make_early_inc_range(module.getOps()))
    if (isa<FunctionOpInterface, ModuleOp>(op) && &op != entry)
      op.erase();
  return success();
}

/// The tensor type that stands for `type` in a call, or `type` itself.
static Type getLegalType(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  unsigned bits = getScalarBits(type);
  if (!tensor || bits == 0 ||
      (bits >= 8 && !tensor.getElementType().isInteger()))
    return type;
  return tensor.clone(IntegerType::get(type.getContext(), std::max(bits, 8U)));
}

static RankedTensorType getSignless(Type type) {
  auto tensor = cast<RankedTensorType>(type);
  return tensor.getElementType().isInteger()
             ? tensor.clone(
                   IntegerType::get(type.getContext(), getScalarBits(type)))
             : tensor;
}

/// Front ends bridge signed and signless tensors with such casts.
static Value castSign(Emitter &b, Value value, Type type) {
  return value.getType() == type
             ? value
             : b.make<UnrealizedConversionCastOp>(type, value).getResult(0);
}

/// From one element in each byte.
static Value readBytes(Emitter &b, Value bytes, RankedTensorType type) {
  Type element = type.getElementType();
  if (getElementBits(type) >= 8)
    return bytes;
  if (type.getRank() != 2 || !isDataType(element))
    return b.bitcast(b.zext(bytes, b.getIntegerType(getElementBits(type))),
                     element);
  Layout layout = Layout::rowMajor();
  layout.packing = {1, 8};
  SmallVector<Value> sizes;
  for (unsigned axis : {kRow, kColumn})
    if (type.isDynamicDim(axis))
      sizes.push_back(b.make<tensor::DimOp>(bytes, axis));
  return b.make<UnpackOp>(type, bytes, sizes, b.getAttr<LayoutAttr>(layout));
}

static Value writeBytes(Emitter &b, Value value, Type declared) {
  unsigned bits = getElementBits(value.getType());
  if (bits >= 8)
    return value;
  Type element = getElementTypeOrSelf(declared);
  value = b.bitcast(value, b.getIntegerType(bits));
  return element.isInteger() && !element.isUnsignedInteger() && bits > 1
             ? b.sext(value, b.getI8Type())
             : b.zext(value, b.getI8Type());
}

void whole::legalizeSignature(func::FuncOp function) {
  Emitter b(function.getLoc(), OpBuilder::atBlockBegin(&function.front()));
  for (auto [number, argument] : llvm::enumerate(function.getArguments())) {
    Type type = argument.getType(), legal = getLegalType(type);
    if (legal == type)
      continue;
    auto uses = llvm::to_vector(llvm::make_pointer_range(argument.getUses()));
    argument.setType(legal);
    Value value = castSign(b, readBytes(b, argument, getSignless(type)), type);
    for (OpOperand *use : uses)
      use->set(value);
    if (!function.getArgAttr(number, kDeclaredTypeAttr))
      function.setArgAttr(number, kDeclaredTypeAttr, TypeAttr::get(type));
  }
  Operation *end = function.front().getTerminator();
  b.setInsertionPoint(end);
  for (auto [number, result] : llvm::enumerate(end->getOpOperands())) {
    Type type = result.get().getType(), declared = type;
    if (getLegalType(type) == type)
      continue;
    if (auto known =
            function.getResultAttrOfType<TypeAttr>(number, kDeclaredTypeAttr))
      declared = known.getValue();
    result.set(
        writeBytes(b, castSign(b, result.get(), getSignless(type)), declared));
    function.setResultAttr(number, kDeclaredTypeAttr, TypeAttr::get(declared));
  }
  function.setType(b.getFunctionType(function.front().getArgumentTypes(),
                                     end->getOperandTypes()));
  reconcileUnrealizedCasts(tile::collect<UnrealizedConversionCastOp>(function));
}

LogicalResult whole::checkDialects(func::FuncOp function) {
  constexpr StringRef kDialects[] = {
      "affine", "arith",  "bufferization", "index", "linalg",
      "math",   "memref", "qgemm",         "scf",   "tensor"};
  WalkResult walk = function.getBody().walk([&](Operation *op) {
    // LLVM would take it as a promise about the CPU's mode, and ignore it.
    if (auto mode = op->getAttrOfType<arith::RoundingModeAttr>("roundingmode");
        mode && mode.getValue() != arith::RoundingMode::to_nearest_even)
      return WalkResult(op->emitOpError("must round to nearest even"));
    if (isa<func::ReturnOp, cf::AssertOp>(op) ||
        llvm::is_contained(kDialects, op->getName().getDialectNamespace()))
      return WalkResult::advance();
    emitError(op->getLoc()) << op->getName()
                            << " is not an op that qgemm can compile; lower it "
                               "to linalg first";
    return WalkResult::interrupt();
  });
  return failure(walk.wasInterrupted());
}
