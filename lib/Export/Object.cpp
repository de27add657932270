// Lowers a function for each target, and joins the results behind one entry
// that chooses among them.

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Parser/Parser.h"
#include "qgemm/Compile/CodeGen.h"
#include "qgemm/Compile/Lowering.h"
#include "qgemm/Dialect/Tile/Transforms/Assembler.h"
#include "qgemm/Dialect/Tile/Transforms/Backend.h"
#include "qgemm/Dialect/Tile/Transforms/HostCode.h"
#include "qgemm/Embedding/Passes.h"
#include "qgemm/Export/Export.h"
#include "qgemm/Jit/SelfCheck.h"
#include "qgemm/Jit/TargetSelection.h"
#include "qgemm/Pipelines/Stages.h"
#include "qgemm/Runtime/Exported.h"
#include "qgemm/Support/Emitter.h"

using namespace mlir;
using namespace mlir::qgemm;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;

/// The best first.
static Expected<SmallVector<const Target *>>
resolveTargets(CompileOptions options) {
  SmallVector<const Target *> targets;
  std::string names = options.target;
  for (StringRef name : llvm::split(names, ',')) {
    options.target = name.trim();
    if (Error error = resolveTarget(options).moveInto(targets.emplace_back()))
      return error;
    if (!targets.back())
      return createStringError(
          "the reference target is an interpreter, and has no code to emit");
    if (targets.back()->isGpu() != targets.front()->isGpu())
      return createStringError(
          "the targets must all be CPUs or all be GPUs, since the caller's "
          "tensors are in the memory of one or the other");
    if (Machine::forKernels(*targets.back()).triple.getArch() !=
        Machine::forKernels(*targets.front()).triple.getArch())
      return createStringError(
          "one object cannot hold both " + targets.front()->name + " and " +
          targets.back()->name + ", which are of different architectures");
  }
  llvm::sort(targets, std::greater<>());
  targets.erase(llvm::unique(targets), targets.end());
  return targets;
}

/// The bytes of a QGemmSlot for each tensor.
static std::string encodeSlots(const Source &source) {
  std::string bytes;
  for (const Parameter &parameter : llvm::concat<const Parameter>(
           source.getArguments(), source.getResults())) {
    bytes += static_cast<char>(parameter.type.getElementTypeBitWidth() / 8);
    bytes += static_cast<char>(parameter.type.getRank());
  }
  return bytes;
}

namespace {
/// A function for one target, with its kernels in one form.
struct Code {
  std::string image;
  int mostCapability;
};

class Exporter {
public:
  explicit Exporter(Source &source)
      : source(source), module(ModuleOp::create(source.getFunction().getLoc())),
        b(module->getLoc(), module->getContext()) {}

  Error add(const Target &target, CompileOptions options);
  Expected<Emitted> finish(StringRef symbol, const Machine &machine);

private:
  struct Check {
    SelfCheck check;
    LLVM::LLVMFuncOp entry;
  };
  struct Variant {
    const Target *target;
    int mostCapability;
    LLVM::LLVMFuncOp entry;
    /// Null if it has no checks.
    LLVM::GlobalOp checks;
    int64_t checkCount;
  };

  /// Moves a copy of the host's code into the module, and gives its entry.
  Expected<LLVM::LLVMFuncOp> link(const Target &target, ModuleOp lowered,
                                  StringRef image);
  Expected<Check> addCheck(const Target &target, StringRef instruction);
  Error addVariants(const Target &target, Lowered &lowered,
                    ArrayRef<Check> checks);
  /// Makes `global` a variable that `fill` gives its first value.
  void initialize(LLVM::GlobalOp global, Type type,
                  function_ref<void(Value &)> fill);
  /// An array of structs with these fields, whose values `getRow` makes.
  LLVM::GlobalOp addTable(const Twine &name, ArrayRef<Type> fields, size_t rows,
                          function_ref<SmallVector<Value>(size_t)> getRow);
  void set(Value &aggregate, ArrayRef<int64_t> position, Value field) {
    aggregate = b.make<LLVM::InsertValueOp>(aggregate, field, position);
  }
  Value number(Type type, int64_t value) {
    return b.make<LLVM::ConstantOp>(type, value);
  }

  Source &source;
  OwningOpRef<ModuleOp> module;
  Emitter b;
  Type pointer = b.getType<LLVM::LLVMPointerType>(), i32 = b.getI32Type(),
       i64 = b.getI64Type();
  SmallVector<Variant> variants;
  llvm::json::Array report;
};
} // namespace

void Exporter::initialize(LLVM::GlobalOp global, Type type,
                          function_ref<void(Value &)> fill) {
  global.setGlobalType(type);
  global.setLinkage(LLVM::Linkage::Internal);
  b.createBlock(&global.getInitializerRegion());
  Value value = b.make<LLVM::ZeroOp>(type);
  fill(value);
  b.make<LLVM::ReturnOp>(value);
}

LLVM::GlobalOp
Exporter::addTable(const Twine &name, ArrayRef<Type> fields, size_t rows,
                   function_ref<SmallVector<Value>(size_t)> getRow) {
  Type row = LLVM::LLVMStructType::getLiteral(b.getContext(), fields);
  b.setInsertionPointToEnd(module->getBody());
  auto table =
      b.make<LLVM::GlobalOp>(row, /*isConstant=*/false, LLVM::Linkage::Internal,
                             name.str(), Attribute());
  initialize(table, LLVM::LLVMArrayType::get(row, rows), [&](Value &all) {
    for (size_t i : llvm::seq(rows))
      for (auto [j, field] : llvm::enumerate(getRow(i)))
        set(all, {static_cast<int64_t>(i), static_cast<int64_t>(j)}, field);
  });
  return table;
}

Expected<LLVM::LLVMFuncOp> Exporter::link(const Target &target,
                                          ModuleOp lowered, StringRef image) {
  OwningOpRef<ModuleOp> copy = lowered.clone();
  if (auto kernels = copy->lookupSymbol<LLVM::GlobalOp>(kGpuModuleSymbol)) {
    static_assert(sizeof(QGemmGpuModule) == 2 * sizeof(void *));
    initialize(
        kernels, LLVM::LLVMArrayType::get(pointer, 2),
        [&](Value &value) { set(value, 0, tile::getString(b, image, 64)); });
  }
  auto entry = copy->lookupSymbol<LLVM::LLVMFuncOp>(kEntrySymbol);
  // The name shows in a profile, and leaves kEntrySymbol free.
  entry.setName(("qgemm." + target.name).str());
  if (failed(host::link(*copy, target, *module)))
    return source.takeErrors();
  return entry;
}

/// A cubin loads at once, but only PTX carries over to a newer generation.
static Expected<SmallVector<Code>>
generateImages(Source &source, const Target &target, Lowered &lowered) {
  std::string ptx;
  if (target.isGpu())
    if (Error error =
            generateCode(source, *lowered.device, Machine::forKernels(target),
                         CodeForm::Assembly)
                .moveInto(ptx))
      return error;

  int capability = target.computeCapability;
  bool isPortable = target.runsOnNewerGpus;
  SmallVector<Code> codes;
  if (auto assembler = target.backend->findAssembler()) {
    Expected<std::string> cubin =
        assembler->assemble(ptx, target.name, lowered.report);
    if (!cubin)
      return cubin.takeError();
    codes.push_back(
        {*cubin, isPortable ? capability / 10 * 10 + 9 : capability});
  }
  if (codes.empty() || isPortable)
    codes.push_back({ptx, isPortable ? INT32_MAX : capability});
  return codes;
}

Expected<Exporter::Check> Exporter::addCheck(const Target &target,
                                             StringRef instruction) {
  Expected<SelfCheck> check = SelfCheck::prepare(instruction);
  if (!check)
    return check.takeError();
  Expected<Lowered> lowered = lower(*check->source, target, check->options);
  if (!lowered)
    return lowered.takeError();
  auto codes = generateImages(*check->source, target, *lowered);
  if (!codes)
    return codes.takeError();
  // It has a context of its own, which only text can leave.
  std::string text;
  llvm::raw_string_ostream(text) << *lowered->host;
  auto host = parseSourceString<ModuleOp>(text, b.getContext());
  if (!host)
    return source.takeErrors();
  Expected<LLVM::LLVMFuncOp> entry = link(target, *host, codes->front().image);
  if (!entry)
    return entry.takeError();
  return Check{std::move(*check), *entry};
}

Error Exporter::addVariants(const Target &target, Lowered &lowered,
                            ArrayRef<Check> checks) {
  static_assert(offsetof(QGemmSelfCheck, expected) == 3 * sizeof(void *) + 8);
  auto describeCheck = [&](size_t i) -> SmallVector<Value> {
    const auto &[check, entry] = checks[i];
    QGemmSelfCheck fields = check.describe();
    StringRef tensors(reinterpret_cast<const char *>(fields.tensors),
                      check.tensors.size() * sizeof(QGemmCheckTensor));
    return {b.make<LLVM::AddressOfOp>(entry),
            tile::getString(b, fields.instruction),
            tile::getString(b, tensors, alignof(QGemmCheckTensor)),
            number(i32, fields.arguments),
            number(i32, fields.results),
            number(i64, static_cast<int64_t>(fields.expected))};
  };
  LLVM::GlobalOp table;
  if (!checks.empty())
    table = addTable("qgemm.checks." + target.name,
                     {pointer, pointer, pointer, i32, i32, i64}, checks.size(),
                     describeCheck);

  auto codes = generateImages(source, target, lowered);
  if (!codes)
    return codes.takeError();
  for (const Code &code : *codes) {
    Expected<LLVM::LLVMFuncOp> entry = link(target, *lowered.host, code.image);
    if (!entry)
      return entry.takeError();
    variants.push_back(
        {&target, code.mostCapability, *entry, table, std::ssize(checks)});
  }
  for (llvm::json::Value &kernel : lowered.report) {
    (*kernel.getAsObject())["target"] = target.name;
    report.push_back(std::move(kernel));
  }
  return Error::success();
}

/// Code that needs self-checks is followed by code that needs none.
Error Exporter::add(const Target &target, CompileOptions options) {
  Expected<Lowered> lowered = lower(source, target, options);
  if (!lowered)
    return lowered.takeError();
  std::vector<Check> checks;
  for (StringRef instruction : SelfCheck::listNeeded(lowered->report))
    if (Error error =
            addCheck(target, instruction).moveInto(checks.emplace_back()))
      return error;
  if (Error error = addVariants(target, *lowered, checks))
    return error;
  if (checks.empty())
    return Error::success();
  options.schedule = kProvenSchedule;
  Expected<Lowered> proven = lower(source, target, options);
  return proven ? addVariants(target, *proven, {}) : proven.takeError();
}

Expected<Emitted> Exporter::finish(StringRef symbol, const Machine &machine) {
  static_assert(offsetof(QGemmVariant, checks) == 3 * sizeof(void *) + 16);
  LLVM::GlobalOp table = addTable(
      "qgemm.variants",
      {pointer, pointer, pointer, i32, i32, i32, i32, pointer}, variants.size(),
      [&](size_t i) -> SmallVector<Value> {
        const Variant &variant = variants[i];
        const Target &target = *variant.target;
        return {b.make<LLVM::AddressOfOp>(variant.entry),
                tile::getString(b, target.name),
                tile::getString(b, target.isGpu() ? "" : target.features),
                number(i32, target.computeCapability),
                number(i32, variant.mostCapability),
                number(i32, 0),
                number(i32, variant.checkCount),
                variant.checks
                    ? Value(b.make<LLVM::AddressOfOp>(variant.checks))
                    : b.make<LLVM::ZeroOp>(pointer)};
      });

  // Each passes the table to the runtime. The entry adds the slots and its
  // call.
  auto define = [&](StringRef name, StringRef callee, bool isEntry) {
    b.setInsertionPointToEnd(module->getBody());
    auto function = b.make<LLVM::LLVMFuncOp>(
        name, LLVM::LLVMFunctionType::get(
                  i32, SmallVector<Type>(isEntry ? 1 : 0, pointer)));
    b.setInsertionPointToStart(function.addEntryBlock(b));
    SmallVector<Value> arguments = {b.make<LLVM::AddressOfOp>(table),
                                    number(i64, std::ssize(variants))};
    if (isEntry)
      arguments.append(
          {tile::getString(b, encodeSlots(source)), function.getArgument(0)});
    b.make<LLVM::ReturnOp>(tile::callRuntime(b, callee, i32, arguments));
  };
  define(symbol, "qgemmRtDispatch", true);
  define(getSelfCheckSymbol(symbol), "qgemmRtSelfCheck", false);

  Expected<std::string> object =
      generateCode(source, *module, machine, CodeForm::Object);
  if (!object)
    return object.takeError();
  return Emitted{std::move(*object), std::move(report)};
}

Expected<Emitted> qgemm::exportObject(Source &source,
                                      const CompileOptions &options,
                                      StringRef symbol) {
  Expected<SmallVector<const Target *>> targets = resolveTargets(options);
  if (!targets)
    return targets.takeError();
  Exporter exporter(source);
  for (const Target *target : *targets)
    if (Error error = exporter.add(*target, options))
      return error;
  // Each variant's functions name their own features.
  Machine machine = targets->front()->isGpu()
                        ? Machine::forLauncher()
                        : Machine::forKernels(*targets->front());
  machine.features.clear();
  return exporter.finish(symbol, machine);
}
