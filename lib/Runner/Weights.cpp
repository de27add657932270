#include "Weights.h"

#include "Inputs.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Scalars.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::run;

namespace {
class Binder {
public:
  Binder(func::FuncOp function, const LoadOptions &options)
      : function(function), options(options) {}

  Error bindArguments();
  /// Replaces the op's result by the tensor `name`, for which the IR has no
  /// data.
  Error bindExternal(Operation *op, StringRef name);

  /// Whether any tensor has been taken.
  bool hasBound = false;

private:
  Error open(ArrayRef<std::string> paths);
  /// Replaces `value` by a constant, if a file has its tensor.
  Expected<bool> bind(Value value, const std::string &name);

  func::FuncOp function;
  const LoadOptions &options;
  std::optional<Inputs> files;
};
} // namespace

Error Binder::open(ArrayRef<std::string> paths) {
  return files ? Error::success() : Inputs::open(paths).moveInto(files);
}

Expected<bool> Binder::bind(Value value, const std::string &name) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  unsigned bits = getScalarBits(value.getType());
  Expected<const StoredTensor *> tensor = files->find(name);
  if (!tensor)
    return tensor.takeError();
  if (!*tensor || !type || bits == 0)
    return false;
  if (Error error = checkFit(**tensor, {name, type}))
    return error;
  std::vector<char> bytes((*tensor)->bytes.begin(), (*tensor)->bytes.end());
  if (bits < 8)
    for (char &byte : bytes)
      byte = static_cast<char>(byte & ((1 << bits) - 1));
  Emitter b(value.getLoc(), value.getContext());
  b.setInsertionPointAfterValue(value);
  Value constant = b.make<arith::ConstantOp>(
      makeConstant(type.clone((*tensor)->shape), bytes));
  value.replaceAllUsesWith(type.hasStaticShape()
                               ? constant
                               : b.make<tensor::CastOp>(type, constant));
  hasBound = true;
  return true;
}

Error Binder::bindArguments() {
  if (options.weights.empty())
    return Error::success();
  if (Error error = open(options.weights))
    return error;
  BitVector bound;
  for (auto [number, argument] : llvm::enumerate(function.getArguments())) {
    // The others keep their names when their numbers change.
    if (!function.getArgAttr(number, QGemmDialect::kNameAttr))
      function.setArgAttr(
          number, QGemmDialect::kNameAttr,
          StringAttr::get(function.getContext(), "arg" + Twine(number)));
    Expected<bool> isBound = bind(
        argument,
        function.getArgAttrOfType<StringAttr>(number, QGemmDialect::kNameAttr)
            .str());
    if (!isBound)
      return isBound.takeError();
    bound.push_back(*isBound);
  }
  (void)function.eraseArguments(bound);
  return Error::success();
}

Error Binder::bindExternal(Operation *op, StringRef name) {
  SmallString<128> beside(options.file);
  llvm::sys::path::replace_extension(beside, "safetensors");
  std::vector<std::string> paths = options.weights;
  if (paths.empty() && options.file != "-" && llvm::sys::fs::exists(beside))
    paths.emplace_back(beside);
  if (Error error = open(paths))
    return error;
  Expected<bool> isBound = bind(op->getResult(0), name.str());
  if (!isBound)
    return isBound.takeError();
  if (!*isBound)
    return fail("the IR has no data for '{0}', and no file of weights has that "
                "tensor; give one with --weights",
                name);
  op->erase();
  return Error::success();
}

/// Gives the name of the tensor that `op` stands for, if its data is elsewhere.
/// A load of an immutable global that has data becomes a constant.
static StringRef findExternalName(Operation *op, const SymbolTable &symbols) {
  Attribute value;
  StringRef name;
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    value = constant.getValue();
  } else if (isa<ml_program::GlobalLoadConstOp, ml_program::GlobalLoadOp>(op)) {
    name = op->getAttrOfType<SymbolRefAttr>("global").getRootReference();
    auto global = symbols.lookup<ml_program::GlobalOp>(name);
    if (!global || global.getIsMutable())
      return "";
    value = global.getValueAttr();
  }
  if (!ConstantData::read(value)) {
    auto resource = dyn_cast_if_present<DenseResourceElementsAttr>(value);
    return resource ? resource.getRawHandle().getKey() : name;
  }
  if (!name.empty()) {
    Emitter b(op);
    Value constant = b.make<arith::ConstantOp>(cast<TypedAttr>(value));
    Type type = op->getResult(0).getType();
    tile::replaceOp(op, constant.getType() == type
                            ? constant
                            : b.make<tensor::CastOp>(type, constant));
  }
  return "";
}

LogicalResult run::bindWeights(func::FuncOp function,
                               const LoadOptions &options) {
  Binder binder(function, options);
  if (Error error = binder.bindArguments())
    return emitError(function.getLoc(), toString(std::move(error)));
  SymbolTable symbols(function->getParentOp());
  for (Operation *op : tile::collect<Operation *>(function))
    if (StringRef name = findExternalName(op, symbols); !name.empty())
      if (Error error = binder.bindExternal(op, name))
        return emitError(op->getLoc(), toString(std::move(error)));
  if (!options.weights.empty() && !binder.hasBound)
    return emitError(
        function.getLoc(),
        "no tensor of --weights has the name of an argument, or of a "
        "global or a resource without data");
  return success();
}
