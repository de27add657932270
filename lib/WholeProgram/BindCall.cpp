// Makes the program's two functions QGemmHostCode, as Runtime/WholeProgram.h
// has it. A failed assert then ends the call with an error, and not the
// process.

#include "Passes.h"
#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "qgemm/Dialect/Tile/Transforms/HostCode.h"
#include "qgemm/Runtime/WholeProgram.h"

namespace mlir::qgemm::whole {
#define GEN_PASS_DEF_BINDCALL
#include "Passes.h.inc"

Value makeDenseBuffer(Emitter &b, MemRefType type, Value data,
                      ValueRange sizes) {
  Location loc = b.getLoc();
  auto fields = MemRefDescriptor::poison(
      b, loc, LLVMTypeConverter(b.getContext()).convertType(type));
  fields.setAllocatedPtr(b, loc, data);
  fields.setAlignedPtr(b, loc, data);
  fields.setOffset(b, loc, b.i64(0));
  Value stride = b.i64(1);
  for (int64_t axis : llvm::reverse(llvm::seq(type.getRank()))) {
    fields.setSize(b, loc, axis, sizes[axis]);
    fields.setStride(b, loc, axis, stride);
    stride = b.mul(stride, sizes[axis]);
  }
  return b.make<UnrealizedConversionCastOp>(type, Value(fields)).getResult(0);
}

namespace {

/// The dense buffer that a QGemmTensor describes.
Value readArgument(Emitter &b, Value tensor, MemRefType type) {
  SmallVector<Value> sizes;
  for (int64_t axis : llvm::seq(type.getRank())) {
    size_t offset = offsetof(QGemmTensor, shape) + axis * sizeof(int64_t);
    sizes.push_back(
        type.isDynamicDim(axis)
            ? b.make<LLVM::LoadOp>(b.getI64Type(), b.advance(tensor, offset))
            : b.i64(type.getDimSize(axis)));
  }
  Value data = b.make<LLVM::LoadOp>(
      tensor.getType(), b.advance(tensor, offsetof(QGemmTensor, data)));
  return makeDenseBuffer(b, type, data, sizes);
}

/// Each argument is read where it is first needed, so that few are live at
/// once.
void bindArguments(func::FuncOp function, Value tensors, unsigned count) {
  Block &body = function.front();
  SmallVector<std::pair<BlockArgument, Operation *>> firstUses;
  for (BlockArgument argument : body.getArguments().take_front(count)) {
    Operation *first = body.getTerminator();
    for (Operation *user : argument.getUsers())
      if (Operation *own = body.findAncestorOpInBlock(*user);
          own->isBeforeInBlock(first))
        first = own;
    if (!argument.use_empty())
      firstUses.emplace_back(argument, first);
  }
  for (auto [argument, first] : firstUses) {
    Emitter b(first);
    argument.replaceAllUsesWith(readArgument(
        b, b.advance(tensors, argument.getArgNumber() * sizeof(QGemmTensor)),
        cast<MemRefType>(argument.getType())));
  }
  body.eraseArguments(0, count);
}

void bind(func::FuncOp function) {
  Block &body = function.front();
  Operation *end = body.getTerminator();
  Emitter b(end);
  Type pointer = b.getType<LLVM::LLVMPointerType>();
  unsigned count = function.getNumArguments();
  Value tensors = body.addArgument(pointer, b.getLoc());
  Value results = body.addArgument(pointer, b.getLoc());

  SmallVector<Value> words;
  for (Value result : end->getOperands()) {
    auto type = dyn_cast<MemRefType>(result.getType());
    words.push_back(
        type ? b.make<memref::ExtractAlignedPointerAsIndexOp>(result) : result);
    for (int64_t axis : llvm::seq(type ? type.getRank() : 0))
      words.push_back(b.make<memref::DimOp>(result, axis));
  }
  for (auto [i, word] : llvm::enumerate(words))
    b.make<LLVM::StoreOp>(b.sext(word, b.getI64Type()),
                          b.advance(results, i * sizeof(int64_t)));
  end->setOperands({});
  bindArguments(function, tensors, count);
  function.removeArgAttrsAttr();
  function.removeResAttrsAttr();
  function.setType(b.getFunctionType({pointer, pointer}, {}));
}

DenseI64ArrayAttr describeSignature(FunctionType signature) {
  SmallVector<int64_t> words = {signature.getNumInputs()};
  for (Type each : llvm::concat<const Type>(signature.getInputs(),
                                            signature.getResults())) {
    auto type = cast<MemRefType>(each);
    words.append({type.getElementTypeBitWidth() / 8, type.getRank()});
    llvm::append_range(words, type.getShape());
    words.append(QGEMM_MAX_RANK - type.getRank(), 0);
  }
  return DenseI64ArrayAttr::get(signature.getContext(), words);
}

bool isParameter(Type each) {
  auto type = dyn_cast<MemRefType>(each);
  return type && type.getRank() <= QGEMM_MAX_RANK &&
         type.getLayout().isIdentity() && type.getElementType().isIntOrFloat();
}

struct BindCall : impl::BindCallBase<BindCall> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto main = module.lookupSymbol<func::FuncOp>(kMainSymbol);
    auto shapes = module.lookupSymbol<func::FuncOp>(kShapesSymbol);
    if (!main || !shapes || main.isExternal() || shapes.isExternal() ||
        main.getArgumentTypes() != shapes.getArgumentTypes() ||
        !llvm::all_of(main.getArgumentTypes(), isParameter) ||
        !llvm::all_of(main.getResultTypes(), isParameter)) {
      emitError(module.getLoc())
          << "the module needs @" << kMainSymbol << " and @" << kShapesSymbol
          << ", on dense buffers";
      return signalPassFailure();
    }
    module->setAttr(kSignatureAttr, describeSignature(main.getFunctionType()));
    bind(main);
    bind(shapes);
    tile::lowerEach<cf::AssertOp>(module, [](Emitter &b, cf::AssertOp op) {
      b.when(b.bitXor(op.getArg(), 1), [&] {
        tile::callRuntime(b, "qgemmRtFail", nullptr,
                          tile::getString(b, op.getMsg()));
      });
      op.erase();
    });
  }
};

} // namespace
} // namespace mlir::qgemm::whole
