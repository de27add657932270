#include "qgemm/Compile/Source.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Parser/Parser.h"
#include "qgemm/Pipelines/Stages.h"
#include "qgemm/Runtime/Runtime.h"
#include "qgemm/Support/CheckLimits.h"
#include "qgemm/Support/Limits.h"
#include "qgemm/WholeProgram/WholeProgram.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using namespace mlir::qgemm;

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
qgemm::copyForParser(llvm::MemoryBufferRef buffer, int64_t limit,
                     const DialectRegistry &registry) {
  StringRef bytes = buffer.getBuffer();
  llvm::Error error = checkBytes(bytes.size(), limit);
  bytes.consume_front("\xEF\xBB\xBF");
  std::unique_ptr<llvm::MemoryBuffer> copy;
  if (!error) {
    copy = llvm::MemoryBuffer::getMemBufferCopy(bytes,
                                                buffer.getBufferIdentifier());
    error = isBytecode(*copy) ? checkBytecodeNesting(*copy, registry)
                              : checkNesting(bytes);
  }
  if (error)
    return llvm::createStringError(buffer.getBufferIdentifier() +
                                   ": the IR is refused, because " +
                                   toString(std::move(error)));
  return copy;
}

// One function gives MLIR's threads nothing to share out.
Source::Source() : context(MLIRContext::Threading::DISABLED) {
  DialectRegistry registry;
  registerKernelDialects(registry);
  context.appendDialectRegistry(registry);
  // Functions may carry our attributes without holding any of our ops.
  context.loadDialect<QGemmDialect>();
  context.printOpOnDiagnostic(false);
  context.getDiagEngine().registerHandler(
      [this](Diagnostic &diagnostic) { record(diagnostic); });
}

llvm::Error Source::read(llvm::MemoryBufferRef buffer, int64_t limit,
                         StringRef entry) {
  auto copy = copyForParser(buffer, limit, context.getDialectRegistry());
  if (!copy)
    return copy.takeError();
  llvm::SourceMgr files;
  files.AddNewSourceBuffer(std::move(*copy), SMLoc());
  module = parseSourceFile<ModuleOp>(files, &context);
  return !module || failed(chooseFunction(entry)) ? takeErrors()
                                                  : llvm::Error::success();
}

llvm::Expected<std::unique_ptr<Source>>
Source::parse(llvm::MemoryBufferRef buffer, StringRef entry) {
  std::unique_ptr<Source> source(new Source);
  if (llvm::Error error = source->read(buffer, kMaxSourceBytes, entry))
    return error;
  if (failed(checkFunctionSize(source->function)) ||
      failed(source->readSignature()))
    return source->takeErrors();
  return source;
}

llvm::Expected<std::unique_ptr<Source>>
Source::parseWholeProgram(llvm::MemoryBufferRef buffer, StringRef entry,
                          function_ref<LogicalResult(func::FuncOp)> prepare) {
  std::unique_ptr<Source> source(new Source);
  source->wholeProgram = true;
  DialectRegistry registry;
  registerDialects(registry);
  whole::registerDialects(registry);
  source->context.appendDialectRegistry(registry);
  source->context.loadDialect<arith::ArithDialect, tensor::TensorDialect>();
  if (llvm::Error error = source->read(buffer, kMaxModuleBytes, entry))
    return error;
  if (failed(prepare(source->function)) || failed(source->readSignature()))
    return source->takeErrors();
  return source;
}

std::string qgemm::printWithLocations(func::FuncOp function) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  function.print(stream, OpPrintingFlags().enableDebugInfo().useLocalScope());
  return text;
}

static std::string describe(const Diagnostic &diagnostic, StringRef kind) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  if (auto place = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>()) {
    stream << place.getFilename().getValue();
    // Line 0 stands for the whole file.
    if (place.getLine() != 0)
      stream << ':' << place.getLine() << ':' << place.getColumn();
    stream << ": ";
  }
  stream << kind << diagnostic;
  for (const Diagnostic &note : diagnostic.getNotes())
    stream << '\n' << describe(note, "note: ");
  return text;
}

void Source::record(Diagnostic &diagnostic) {
  // Whoever prints one labels it.
  if (diagnostic.getSeverity() == DiagnosticSeverity::Error)
    errors.push_back(describe(diagnostic, ""));
  else if (diagnostic.getSeverity() == DiagnosticSeverity::Remark)
    remarks.push_back(describe(diagnostic, ""));
  else
    addWarning(describe(diagnostic, ""));
}

llvm::Error Source::takeErrors() {
  return llvm::createStringError(llvm::join(std::exchange(errors, {}), "\n"));
}

LogicalResult Source::chooseFunction(StringRef entry) {
  auto functions = llvm::to_vector(module->getOps<func::FuncOp>());
  llvm::erase_if(functions, [](func::FuncOp op) { return op.isExternal(); });
  if (functions.empty())
    return module->emitError("there is no func.func with a body");

  auto matches = llvm::filter_to_vector(functions, [&](func::FuncOp op) {
    return entry.empty() ? op.isPublic() : op.getName() == entry;
  });
  if (matches.size() == 1) {
    function = matches.front();
    return success();
  }
  InFlightDiagnostic error = module->emitError();
  if (entry.empty())
    error << "there are " << matches.size()
          << " public functions, so the entry must be named";
  else
    error << "there is no function '" << entry << "'";
  auto names = llvm::map_to_vector(
      functions, [](func::FuncOp op) { return op.getName(); });
  return error << "; the functions are " << llvm::join(names, ", ");
}

static FailureOr<Parameter> readParameter(Location location, Type type,
                                          DictionaryAttr attributes,
                                          std::string defaultName,
                                          int64_t maxRank) {
  Parameter parameter{std::move(defaultName), dyn_cast<RankedTensorType>(type)};
  if (auto name = attributes.getAs<StringAttr>(QGemmDialect::kNameAttr))
    parameter.name = name.str();
  auto reject = [&] {
    return emitError(location)
           << "'" << parameter.name << "' is " << type << ", but ";
  };
  if (!parameter.type || parameter.type.getEncoding())
    return reject() << "arguments and results must be plain ranked tensors";
  if (parameter.type.getRank() > maxRank)
    return reject() << "its rank must be at most " << maxRank;
  Type element = parameter.type.getElementType();
  unsigned bits = element.isIntOrFloat() ? element.getIntOrFloatBitWidth() : 0;
  if (bits > 0 && bits < 8)
    return reject() << "sub-byte data must cross a function's boundary as i8, "
                       "through qgemm.unpack or qgemm.pack";
  if (!llvm::is_contained({8U, 16U, 32U, 64U}, bits))
    return reject() << "its elements must be integers or floats of 8, 16, 32 "
                       "or 64 bits";

  if (auto declared = attributes.getAs<TypeAttr>(whole::kDeclaredTypeAttr))
    parameter.isUnsigned =
        getElementTypeOrSelf(declared.getValue()).isUnsignedInteger();
  parameter.dims.resize(parameter.type.getRank());
  if (auto dims = attributes.getAs<ArrayAttr>(QGemmDialect::kDimsAttr))
    for (auto [axis, text] : llvm::enumerate(dims))
      parameter.dims[axis] = NamedSize::parse(cast<StringAttr>(text));
  return parameter;
}

LogicalResult Source::readSignature() {
  llvm::StringSet<> names;
  auto read = [&](SmallVector<Parameter> &parameters, TypeRange types,
                  ArrayAttr attributes, StringRef prefix) -> LogicalResult {
    for (auto [index, type] : llvm::enumerate(types)) {
      FailureOr<Parameter> parameter =
          readParameter(function.getLoc(), type,
                        attributes ? cast<DictionaryAttr>(attributes[index])
                                   : DictionaryAttr::get(&context),
                        (prefix + Twine(index)).str(),
                        wholeProgram ? QGEMM_MAX_RANK : kMaxRank);
      if (failed(parameter))
        return failure();
      if (!names.insert(parameter->name).second)
        return function.emitError() << "two arguments or results are named '"
                                    << parameter->name << "'";
      parameters.push_back(std::move(*parameter));
    }
    return success();
  };
  return success(succeeded(read(arguments, function.getArgumentTypes(),
                                function.getArgAttrsAttr(), "arg")) &&
                 succeeded(read(results, function.getResultTypes(),
                                function.getResAttrsAttr(), "result")));
}
