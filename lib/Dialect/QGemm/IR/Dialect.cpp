// The dialect object, its version, and the attributes that it puts on
// functions and ops.

#include "qgemm/Dialect/QGemm/IR/QGemm.h"

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "qgemm/Support/Limits.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::qgemm;

#include "qgemm/Dialect/QGemm/IR/QGemmDialect.cpp.inc"

namespace {
/// Bytecode lists an op's inherent attributes by position. So whoever changes
/// those raises kVersion, and reads the old ones in the op's readProperties.
struct Versioning : BytecodeDialectInterface {
  explicit Versioning(Dialect *dialect) : BytecodeDialectInterface(dialect) {}

  static constexpr uint64_t kVersion = 1;
  struct Version : DialectVersion {
    uint64_t number = 0;
  };

  void writeVersion(DialectBytecodeWriter &writer) const override {
    writer.writeVarInt(kVersion);
  }

  std::unique_ptr<DialectVersion>
  readVersion(DialectBytecodeReader &reader) const override {
    auto version = std::make_unique<Version>();
    if (failed(reader.readVarInt(version->number)))
      return nullptr;
    if (version->number <= kVersion)
      return version;
    reader.emitError()
        << "the bytecode has version " << version->number
        << " of the qgemm dialect, but this qgemm reads none after "
        << kVersion;
    return nullptr;
  }
};
} // namespace

void QGemmDialect::initialize() {
  addInterfaces<Versioning>();
  registerAttributes();
  addOperations<
#define GET_OP_LIST
#include "qgemm/Dialect/QGemm/IR/QGemmOps.cpp.inc"
      >();
}

std::optional<NamedSize> NamedSize::parse(StringRef text) {
  StringRef name =
      text.take_while([](char c) { return llvm::isAlnum(c) || c == '_'; });
  if (name.empty() || llvm::isDigit(name.front()))
    return std::nullopt;
  text = text.drop_front(name.size());
  auto consumeTerm = [&](StringRef sign, int64_t &term) {
    return !text.consume_front(sign) ||
           (!text.consumeInteger(10, term) && term >= 1 && term <= kMaxSize);
  };
  NamedSize size{name.str()};
  if (!consumeTerm("/", size.divisor) || !consumeTerm("*", size.factor) ||
      !text.empty())
    return std::nullopt;
  return size;
}

static LogicalResult verifyDims(Operation *op, const Twine &owner, Type type,
                                Attribute value) {
  auto dims = dyn_cast<ArrayAttr>(value);
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!dims || !tensor || std::ssize(dims) != tensor.getRank() ||
      !llvm::all_of(dims, llvm::IsaPred<StringAttr>))
    return op->emitError() << "qgemm.dims of " << owner << " is " << value
                           << ", but must hold one string per axis of " << type;
  for (StringRef text : dims.getAsValueRange<StringAttr>())
    if (!text.empty() && !NamedSize::parse(text))
      return op->emitError()
             << "qgemm.dims of " << owner << " holds \"" << text
             << "\", but an entry must be empty, NAME, NAME/D, NAME*F or "
                "NAME/D*F";
  return success();
}

static LogicalResult verifySignatureAttribute(Operation *op, const Twine &owner,
                                              Type type,
                                              NamedAttribute attribute) {
  if (attribute.getName() == QGemmDialect::kDimsAttr)
    return verifyDims(op, owner, type, attribute.getValue());
  if (attribute.getName() != QGemmDialect::kNameAttr)
    return op->emitError() << owner << " has the unknown attribute "
                           << attribute.getName()
                           << "; the known ones are qgemm.name and qgemm.dims";
  auto name = dyn_cast<StringAttr>(attribute.getValue());
  if (!name || name.empty())
    return op->emitError() << "qgemm.name of " << owner << " is "
                           << attribute.getValue()
                           << ", but must be a string that is not empty";
  return success();
}

LogicalResult QGemmDialect::verifyRegionArgAttribute(Operation *op,
                                                     unsigned regionIndex,
                                                     unsigned index,
                                                     NamedAttribute attribute) {
  if (attribute.getName() == "qgemm.constant")
    return isa<UnitAttr>(attribute.getValue())
               ? success()
               : op->emitError()
                     << "qgemm.constant of argument " << index << " is "
                     << attribute.getValue() << ", but must have no value";
  return verifySignatureAttribute(
      op, "argument " + Twine(index),
      cast<FunctionOpInterface>(op).getArgumentTypes()[index], attribute);
}

LogicalResult
QGemmDialect::verifyRegionResultAttribute(Operation *op, unsigned regionIndex,
                                          unsigned index,
                                          NamedAttribute attribute) {
  return verifySignatureAttribute(
      op, "result " + Twine(index),
      cast<FunctionOpInterface>(op).getResultTypes()[index], attribute);
}

/// A misspelt option, or one of a later version, must not pass unnoticed.
LogicalResult QGemmDialect::verifyOperationAttribute(Operation *op,
                                                     NamedAttribute attribute) {
  constexpr StringRef kFlags[] = {kBatchInvariantAttr, kBoundedScalesAttr,
                                  kF16SumsAttr, kInexactDecodeAttr};
  StringRef name = attribute.getName();
  Attribute value = attribute.getValue();
  bool isFlag = llvm::is_contained(kFlags, name);
  if (name == kNotFusedAttr)
    return success();
  if (!isFlag && name != kScheduleAttr)
    return op->emitOpError()
           << "has the unknown attribute " << name << "; the known ones are "
           << ArrayRef(kFlags) << " and " << kScheduleAttr;
  // The internal dialect's product inherits them.
  if (!isa<MatmulOp>(op) && op->getName().getDialectNamespace() != "qtile")
    return op->emitOpError()
           << "has " << name << ", which only qgemm.matmul takes";
  // Only a flag's presence counts, so `= false` would mean the opposite.
  if (isFlag ? isa<UnitAttr>(value) : isa<StringAttr>(value))
    return success();
  return op->emitOpError() << name << " is " << value << ", but must "
                           << (isFlag ? "have no value" : "be a string");
}
