// A product has a kernel for each of several ranges of M, and LLVM and ptxas
// take far longer than our passes. So each kernel is compiled on its own, on
// its own core.

#include "Binary.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "qgemm/Compile/CodeGen.h"
#include "qgemm/Compile/DiskCache.h"
#include "qgemm/Compile/Lowering.h"
#include "qgemm/Support/Json.h"
#include "llvm/Support/ThreadPool.h"

using namespace mlir;
using namespace mlir::qgemm;
using llvm::Error;
using llvm::Expected;
namespace json = llvm::json;

namespace {
/// The host's code or one kernel, on its way through the back end.
struct Unit {
  void compile(const Recipe &recipe);

  CodeJob job;
  /// A kernel's entry in the report.
  json::Value *report = nullptr;
  std::string code, failure, assemblerFailure;
};

/// The parts of a cache entry. The images follow.
enum Part : uint8_t { Notes, Object, Images };
} // namespace

static Machine getHostMachine(const Recipe &recipe) {
  if (recipe.device || recipe.options.simulation)
    return Machine::forLauncher();
  return recipe.options.emulate ? Machine::forEmulation()
                                : Machine::forKernels(recipe.target);
}

/// A simulation launches few of the kernels, so it saves more by leaving out
/// the others than by caching. But one of edited PTX is likely to be repeated.
static bool defersKernels(const Recipe &recipe) {
  return recipe.options.simulation && !recipe.options.simulation->ptx;
}

/// Unlike PTX, a cubin does not carry over to a newer generation.
static std::string getArchitecture(const Recipe &recipe) {
  int capability = recipe.device->getComputeCapability();
  return capability == recipe.target.computeCapability
             ? recipe.target.name.str()
             : "sm_" + std::to_string(capability);
}

void Unit::compile(const Recipe &recipe) {
  if (Error error = job().moveInto(code)) {
    failure = toString(std::move(error));
    return;
  }
  if (!report || !recipe.assembler)
    return;
  json::Array entries{*report};
  if (Error error =
          recipe.assembler->assemble(code, getArchitecture(recipe), entries)
              .moveInto(code))
    assemblerFailure = toString(std::move(error));
  *report = std::move(entries.front());
}

/// Moves a kernel into a module of its own, with a copy of what kernels share.
static OwningOpRef<ModuleOp> extract(LLVM::LLVMFuncOp kernel,
                                     ArrayRef<Operation *> shared) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(kernel.getLoc());
  for (Operation *op : shared)
    module->push_back(op->clone());
  kernel->moveBefore(module->getBody(), module->end());
  return module;
}

/// The host's unit comes first, and then the kernels' in order.
static Expected<std::vector<Unit>> divide(const Recipe &recipe,
                                          Lowered &lowered) {
  std::vector<Unit> units(1);
  if (Error error = prepareCode(recipe.source, *lowered.host,
                                getHostMachine(recipe), CodeForm::Object)
                        .moveInto(units.front().job))
    return error;
  SmallVector<Operation *> kernels, shared;
  for (Operation &op : *lowered.device->getBody())
    (isa<LLVM::LLVMFuncOp>(op) ? kernels : shared).push_back(&op);
  for (auto [kernel, report] : llvm::zip(kernels, lowered.report)) {
    Unit &unit = units.emplace_back(Unit{.report = &report});
    if (Error error =
            prepareCode(recipe.source,
                        *extract(cast<LLVM::LLVMFuncOp>(kernel), shared),
                        Machine::forKernels(recipe.target), CodeForm::Assembly)
                .moveInto(unit.job))
      return error;
  }
  return units;
}

/// `assemblerFailure` says why some image is PTX although there is a assembler.
static Expected<Binary> compile(const Recipe &recipe,
                                std::string &assemblerFailure) {
  Expected<Lowered> lowered =
      lower(recipe.source, recipe.target, recipe.options);
  if (!lowered)
    return lowered.takeError();
  std::vector<Unit> units;
  if (Error error = divide(recipe, *lowered).moveInto(units))
    return error;
  llvm::DefaultThreadPool pool;
  auto isDeferred = [&](const Unit &unit) {
    return unit.report && defersKernels(recipe);
  };
  // The last kernels have the largest tiles, and take longest.
  for (Unit &unit : llvm::reverse(units))
    if (!isDeferred(unit))
      pool.async([&] { unit.compile(recipe); });
  pool.wait();

  Binary binary{.report = std::move(lowered->report)};
  for (Unit &unit : units) {
    if (!unit.failure.empty())
      return llvm::createStringError(unit.failure);
    if (!unit.assemblerFailure.empty())
      assemblerFailure = unit.assemblerFailure;
    (unit.report ? binary.images.emplace_back() : binary.object) =
        std::move(unit.code);
    if (isDeferred(unit))
      binary.kernelJobs.push_back(std::move(unit.job));
  }
  return binary;
}

static std::vector<std::string> getKey(const Recipe &recipe) {
  const CompileOptions &options = recipe.options;
  Machine host = getHostMachine(recipe);
  std::vector<std::string> key = {
      recipe.text.getBuffer().str(),
      // Warnings quote it.
      recipe.text.getBufferIdentifier().str(),
      recipe.source.getFunction().getName().str(), recipe.target.name.str(),
      options.schedule, options.tuning.value_or(""),
      options.emulate ? "emulate" : "", host.tuning, host.features};
  if (recipe.device)
    llvm::append_values(key, recipe.device->getName().str(),
                        getArchitecture(recipe),
                        recipe.assembler ? recipe.assembler->identify() : "");
  return key;
}

std::vector<std::string> Binary::store(ArrayRef<std::string> warnings) const {
  json::Array texts;
  for (const std::string &warning : warnings)
    texts.push_back(json::isUTF8(warning) ? warning : json::fixUTF8(warning));
  json::Value notes = json::Object{{"report", json::Array(report)},
                                   {"warnings", std::move(texts)}};
  std::vector<std::string> parts = {llvm::formatv("{0}", notes), object};
  llvm::append_range(parts, images);
  return parts;
}

std::optional<Binary> Binary::restore(std::vector<std::string> parts,
                                      std::vector<std::string> &warnings) {
  if (parts.size() < Images)
    return std::nullopt;
  std::optional<json::Value> notes =
      llvm::expectedToOptional(parseJson(parts[Notes]));
  json::Object *fields = notes ? notes->getAsObject() : nullptr;
  json::Array *report = fields ? fields->getArray("report") : nullptr;
  auto isKernel = [](const json::Value &kernel) {
    const json::Object *entries = kernel.getAsObject();
    return entries && llvm::all_of(*entries, [](const auto &entry) {
             return entry.second.getAsString() || entry.second.getAsUINT64();
           });
  };
  json::Path::Root root;
  if (!report || !llvm::all_of(*report, isKernel) ||
      !json::ObjectMapper(*notes, root).map("warnings", warnings))
    return std::nullopt;
  return Binary{std::move(parts[Object]),
                {parts.begin() + Images, parts.end()},
                std::move(*report)};
}

Expected<Binary> Recipe::obtain() const {
  CacheEntry entry(getKey(*this));
  std::vector<std::string> warnings;
  auto parts = options.usesCache ? entry.read() : std::nullopt;
  if (auto cached =
          parts ? Binary::restore(std::move(*parts), warnings) : std::nullopt) {
    for (std::string &warning : warnings)
      source.addWarning(std::move(warning));
    return std::move(*cached);
  }

  size_t earlierWarnings = source.getWarnings().size();
  std::string assemblerFailure;
  Expected<Binary> binary = compile(*this, assemblerFailure);
  // Its ptxas may be too old for the GPU. But it may also just have met a full
  // disk, so the next process tries again.
  if (binary && !assemblerFailure.empty())
    source.addWarning("using the driver's compiler, because " +
                      assemblerFailure);
  else if (binary && options.usesCache && !defersKernels(*this))
    entry.write(
        binary->store(source.getWarnings().drop_front(earlierWarnings)));
  return binary;
}
