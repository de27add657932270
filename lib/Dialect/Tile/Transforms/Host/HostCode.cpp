#include "qgemm/Dialect/Tile/Transforms/HostCode.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Transforms/RegionUtils.h"
#include "qgemm/Dialect/Tile/IR/Symbols.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Runtime/Runtime.h"
#include "qgemm/Support/Intrinsics.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

static ModuleOp getModule(Emitter &b) {
  return b.getBlock()->getParent()->getParentOfType<ModuleOp>();
}

Value tile::indexToInteger(Emitter &b, Value value, Type integer) {
  return value.getType().isIndex() ? b.sext(value, integer) : value;
}

Value tile::callRuntime(Emitter &b, StringRef name, Type result,
                        ValueRange operands) {
  auto arguments = llvm::map_to_vector(operands, [&](Value operand) {
    return indexToInteger(b, operand, b.getI64Type());
  });
  ModuleOp module = getModule(b);
  auto function = module.lookupSymbol<LLVM::LLVMFuncOp>(name);
  if (!function) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(module.getBody());
    function = b.make<LLVM::LLVMFuncOp>(
        name, LLVM::LLVMFunctionType::get(
                  result ? result : b.getType<LLVM::LLVMVoidType>(),
                  llvm::to_vector(ValueRange(arguments).getTypes())));
  }
  return b.make<LLVM::CallOp>(function, arguments).getResult();
}

void tile::exitOnError(Emitter &b, Value status) {
  b.when(b.gt(status, static_cast<int>(QGEMM_OK)),
         [&] { b.make<ExitOp>(status); });
}

Value tile::getString(Emitter &b, StringRef text, unsigned alignment) {
  ModuleOp module = getModule(b);
  // A name that follows from the text needs no search for one that is free.
  std::string name = "qgemm.text." + llvm::utohexstr(llvm::xxh3_64bits(text)) +
                     "." + std::to_string(alignment);
  auto global = module.lookupSymbol<LLVM::GlobalOp>(name);
  if (!global) {
    std::string bytes = text.str() + '\0';
    auto atEnd = OpBuilder::atBlockEnd(module.getBody());
    global = LLVM::GlobalOp::create(
        atEnd, b.getLoc(),
        LLVM::LLVMArrayType::get(b.getI8Type(), bytes.size()),
        /*isConstant=*/true, LLVM::Linkage::Private, name,
        b.getStringAttr(bytes), alignment);
  }
  return b.make<LLVM::AddressOfOp>(global);
}

Value tile::storeStruct(Emitter &b, ValueRange fields) {
  auto type = LLVM::LLVMStructType::getLiteral(
      b.getContext(), llvm::to_vector(fields.getTypes()));
  Value memory = allocateLocal(b, type);
  for (int32_t i : llvm::seq<int32_t>(static_cast<int32_t>(fields.size())))
    b.make<LLVM::StoreOp>(fields[i],
                          b.make<LLVM::GEPOp>(memory.getType(), type, memory,
                                              ArrayRef<LLVM::GEPArg>{0, i}));
  return memory;
}

SmallVector<Value> tile::findCaptures(KernelOp kernel) {
  llvm::SetVector<Value> used;
  getUsedValuesDefinedAbove(kernel.getRegion(), used);
  auto b = OpBuilder::atBlockBegin(kernel.getBody());
  SmallVector<Value> captures;
  for (Value value : used) {
    if (auto constant = value.getDefiningOp<arith::ConstantOp>())
      replaceAllUsesInRegionWith(value, b.clone(*constant)->getResult(0),
                                 kernel.getRegion());
    else
      captures.push_back(value);
  }
  return captures;
}

void tile::moveBody(Emitter &b, KernelOp kernel, ValueRange captures,
                    ValueRange received, ValueRange taskRange) {
  auto restoreIndex = [&](Value value, Type type) {
    return type.isIndex() ? b.sext(value, type) : value;
  };
  for (auto [outer, inner] : llvm::zip(captures, received))
    replaceAllUsesInRegionWith(outer, restoreIndex(inner, outer.getType()),
                               kernel.getRegion());
  auto bounds = llvm::map_to_vector(taskRange, [&](Value bound) {
    return restoreIndex(bound, b.getIndexType());
  });
  for (auto range : collect<TaskRangeOp>(kernel))
    replaceOp(range, bounds);
  Block *body = b.getBlock();
  body->getOperations().splice(body->end(), kernel.getBody()->getOperations());
  b.make<LLVM::ReturnOp>(ValueRange());
}

void tile::reportKernel(KernelOp kernel, StringRef name) {
  kernel.addToReport("name", name);
  auto module = kernel->getParentOfType<ModuleOp>();
  SmallVector<Attribute> entries;
  if (auto earlier = module->getAttrOfType<ArrayAttr>(kReportAttr))
    llvm::append_range(entries, earlier);
  entries.push_back(kernel.getReportAttr());
  module->setAttr(kReportAttr, ArrayAttr::get(kernel.getContext(), entries));
}
