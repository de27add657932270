// Lowers a function for each target, and joins the results behind one entry
// that chooses among them.

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "qgemm/Compile/CodeGen.h"
#include "qgemm/Compile/Lowering.h"
#include "qgemm/Dialect/Tile/Transforms/Assembler.h"
#include "qgemm/Dialect/Tile/Transforms/Backend.h"
#include "qgemm/Dialect/Tile/Transforms/HostCode.h"
#include "qgemm/Embedding/Passes.h"
#include "qgemm/Export/Export.h"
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
class Exporter {
public:
  explicit Exporter(Source &source)
      : source(source), module(ModuleOp::create(source.getFunction().getLoc())),
        b(module->getLoc(), module->getContext()) {}

  Error add(const Target &target, const CompileOptions &options);
  Expected<Emitted> finish(StringRef symbol, const Machine &machine);

private:
  struct Variant {
    const Target *target;
    int mostCapability;
    LLVM::LLVMFuncOp entry;
  };

  Error addVariant(const Target &target, ModuleOp lowered, StringRef image,
                   int mostCapability);
  /// Makes `global` a variable that `fill` gives its first value.
  void initialize(LLVM::GlobalOp global, Type type,
                  function_ref<void(Value &)> fill);
  void set(Value &aggregate, ArrayRef<int64_t> position, Value field) {
    aggregate = b.make<LLVM::InsertValueOp>(aggregate, field, position);
  }

  Source &source;
  OwningOpRef<ModuleOp> module;
  Emitter b;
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

Error Exporter::addVariant(const Target &target, ModuleOp lowered,
                           StringRef image, int mostCapability) {
  OwningOpRef<ModuleOp> copy = lowered.clone();
  if (auto kernels = copy->lookupSymbol<LLVM::GlobalOp>(kGpuModuleSymbol)) {
    static_assert(sizeof(QGemmGpuModule) == 2 * sizeof(void *));
    initialize(
        kernels,
        LLVM::LLVMArrayType::get(b.getType<LLVM::LLVMPointerType>(), 2),
        [&](Value &value) { set(value, 0, tile::getString(b, image, 64)); });
  }
  auto entry = copy->lookupSymbol<LLVM::LLVMFuncOp>(kEntrySymbol);
  // The name shows in a profile, and leaves kEntrySymbol free.
  entry.setName(("qgemm." + target.name).str());
  variants.push_back({&target, mostCapability, entry});
  return failed(host::link(*copy, target, *module)) ? source.takeErrors()
                                                    : Error::success();
}

Error Exporter::add(const Target &target, const CompileOptions &options) {
  Expected<Lowered> lowered = lower(source, target, options);
  if (!lowered)
    return lowered.takeError();
  std::string ptx;
  if (target.isGpu())
    if (Error error =
            generateCode(source, *lowered->device, Machine::forKernels(target),
                         CodeForm::Assembly)
                .moveInto(ptx))
      return error;

  // A cubin loads at once, but only PTX carries over to a newer generation.
  int capability = target.computeCapability;
  bool isPortable = target.runsOnNewerGpus;
  std::shared_ptr<tile::Assembler> assembler = target.backend->findAssembler();
  if (assembler) {
    Expected<std::string> cubin =
        assembler->assemble(ptx, target.name, lowered->report);
    if (!cubin)
      return cubin.takeError();
    if (Error error =
            addVariant(target, *lowered->host, *cubin,
                       isPortable ? capability / 10 * 10 + 9 : capability))
      return error;
  }
  for (llvm::json::Value &kernel : lowered->report) {
    (*kernel.getAsObject())["target"] = target.name;
    report.push_back(std::move(kernel));
  }
  if (assembler && !isPortable)
    return Error::success();
  return addVariant(target, *lowered->host, ptx,
                    isPortable ? INT32_MAX : capability);
}

Expected<Emitted> Exporter::finish(StringRef symbol, const Machine &machine) {
  Type pointer = b.getType<LLVM::LLVMPointerType>(), i32 = b.getI32Type();
  auto number = [&](Type type, int64_t value) {
    return b.make<LLVM::ConstantOp>(type, value);
  };
  static_assert(offsetof(QGemmVariant, state) == 3 * sizeof(void *) + 8);
  Type row = LLVM::LLVMStructType::getLiteral(
      b.getContext(), {pointer, pointer, pointer, i32, i32, i32});

  b.setInsertionPointToEnd(module->getBody());
  auto dispatch = b.make<LLVM::LLVMFuncOp>(
      "qgemmRtDispatch", LLVM::LLVMFunctionType::get(
                             i32, {pointer, b.getI64Type(), pointer, pointer}));
  auto entry = b.make<LLVM::LLVMFuncOp>(
      symbol, LLVM::LLVMFunctionType::get(i32, pointer));
  auto table =
      b.make<LLVM::GlobalOp>(row, /*isConstant=*/false, LLVM::Linkage::Internal,
                             "qgemm.variants", Attribute());
  initialize(table, LLVM::LLVMArrayType::get(row, variants.size()),
             [&](Value &rows) {
               for (auto [i, variant] : llvm::enumerate(variants)) {
                 const Target &target = *variant.target;
                 Value fields[] = {
                     b.make<LLVM::AddressOfOp>(variant.entry),
                     tile::getString(b, target.name),
                     tile::getString(b, target.isGpu() ? "" : target.features),
                     number(i32, target.computeCapability),
                     number(i32, variant.mostCapability)};
                 for (auto [j, field] : llvm::enumerate(fields))
                   set(rows, {static_cast<int64_t>(i), static_cast<int64_t>(j)},
                       field);
               }
             });
  b.setInsertionPointToStart(entry.addEntryBlock(b));
  Value arguments[] = {b.make<LLVM::AddressOfOp>(table),
                       number(b.getI64Type(), std::ssize(variants)),
                       tile::getString(b, encodeSlots(source)),
                       entry.getArgument(0)};
  b.make<LLVM::ReturnOp>(b.make<LLVM::CallOp>(dispatch, arguments).getResult());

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
