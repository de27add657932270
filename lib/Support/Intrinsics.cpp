#include "qgemm/Support/Intrinsics.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;
using namespace mlir::qgemm;

Value qgemm::callIntrinsic(Emitter &b, const Twine &name, Type result,
                           ValueRange operands) {
  StringAttr symbol = b.getStringAttr(name);
  if (result)
    return b.make<LLVM::CallIntrinsicOp>(result, symbol, operands).getResult(0);
  b.make<LLVM::CallIntrinsicOp>(symbol, operands);
  return {};
}

Value qgemm::callOnEach(Emitter &b, StringRef intrinsic, Value vector) {
  SmallVector<Value> elements = getElements(b, vector);
  for (Value &element : elements)
    element = callIntrinsic(b, intrinsic, element.getType(), element);
  return fromElements(b, elements);
}

static Value emitInlineAsm(Emitter &b, const Twine &text, StringRef constraints,
                           Type result, ValueRange operands,
                           bool hasSideEffects) {
  return b
      .make<LLVM::InlineAsmOp>(result, operands, text.str(), constraints,
                               hasSideEffects, /*is_align_stack=*/false,
                               LLVM::TailCallKind::None, LLVM::AsmDialectAttr(),
                               ArrayAttr())
      .getRes();
}

Value qgemm::emitAsm(Emitter &b, const Twine &text, StringRef constraints,
                     Type result, ValueRange operands) {
  return emitInlineAsm(b, text, constraints, result, operands, true);
}

Value qgemm::emitPureAsm(Emitter &b, const Twine &text, StringRef constraints,
                         Type result, ValueRange operands) {
  return emitInlineAsm(b, text, constraints, result, operands, false);
}

SmallVector<Value> qgemm::getElements(Emitter &b, Value vector) {
  if (auto source = vector.getDefiningOp<vector::FromElementsOp>())
    return source.getElements();
  return llvm::map_to_vector(llvm::seq(getLength(vector)),
                             [&](int64_t i) { return b.extract(vector, i); });
}

Value qgemm::fromElements(Emitter &b, ValueRange elements) {
  return b.make<vector::FromElementsOp>(
      VectorType::get(std::ssize(elements), elements.front().getType()),
      elements);
}

Type qgemm::getStructType(Type vector) {
  auto type = cast<VectorType>(vector);
  return LLVM::LLVMStructType::getLiteral(
      type.getContext(),
      SmallVector<Type>(type.getNumElements(), type.getElementType()));
}

Value qgemm::vectorToStruct(Emitter &b, Value vector) {
  Value aggregate = b.make<LLVM::PoisonOp>(getStructType(vector.getType()));
  for (auto [i, element] : llvm::enumerate(getElements(b, vector)))
    aggregate = b.make<LLVM::InsertValueOp>(aggregate, element,
                                            static_cast<int64_t>(i));
  return aggregate;
}

Value qgemm::structToVector(Emitter &b, Value aggregate) {
  auto type = cast<LLVM::LLVMStructType>(aggregate.getType());
  SmallVector<Value> elements;
  for (int64_t i : llvm::seq(std::ssize(type.getBody())))
    elements.push_back(b.make<LLVM::ExtractValueOp>(aggregate, i));
  return fromElements(b, elements);
}

Value qgemm::allocateLocal(Emitter &b, Type type, int64_t alignment) {
  Operation *scope = b.getBlock()->getParentOp();
  // Loops are allocation scopes too, but LLVM would not free memory in them.
  while (!scope->hasTrait<OpTrait::AutomaticAllocationScope>() ||
         isa<LoopLikeOpInterface>(scope))
    scope = scope->getParentOp();
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(&scope->getRegion(0).front());
  return b.make<LLVM::AllocaOp>(b.getType<LLVM::LLVMPointerType>(), type,
                                b.i32(1), alignment);
}
