#include "qgemm/Runner/Load.h"

#include "Weights.h"
#include "mlir/Pass/PassManager.h"
#include "qgemm/Dialect/QGemm/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Embedding/Passes.h"
#include "qgemm/Support/Files.h"
#include "qgemm/WholeProgram/WholeProgram.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::run;

/// With more, a raised function gains from compiling equal products once.
static constexpr size_t kMaxProductsInOnePiece = 4;

static bool needsNoHost(func::FuncOp function) {
  auto fits = [](Type type) {
    return cast<ShapedType>(type).getRank() <=
           (getElementTypeOrSelf(type).isInteger(32) ? 2 : kMaxRank);
  };
  return host::isKernelFunction(function) &&
         llvm::all_of(function.getArgumentTypes(), fits) &&
         llvm::all_of(function.getResultTypes(), fits);
}

static LogicalResult prepare(func::FuncOp function,
                             const LoadOptions &options) {
  if (failed(whole::inlineCalls(function)))
    return failure();
  whole::legalizeSignature(function);
  if (failed(bindWeights(function, options)))
    return failure();
  auto manager = PassManager::on<ModuleOp>(function.getContext());
  manager.addPass(createRaise());
  if (options.quantizesActivations)
    manager.addPass(host::createQuantizeActivations());
  if (failed(manager.run(function->getParentOp())))
    return failure();
  tile::eraseDeadOps(function);
  return whole::checkDialects(function);
}

Expected<Loaded> run::load(const LoadOptions &options) {
  Loaded loaded;
  if (Error error =
          readInput(options.file, kMaxModuleBytes).moveInto(loaded.text))
    return error;
  if (options.isVerbatim)
    return loaded;
  bool isChanged = false;
  auto change = [&](func::FuncOp function) {
    isChanged = !needsNoHost(function) || !options.weights.empty() ||
                options.quantizesActivations;
    return isChanged ? prepare(function, options) : success();
  };
  std::unique_ptr<Source> source;
  if (Error error =
          Source::parseWholeProgram(*loaded.text, options.entry, change)
              .moveInto(source))
    return error;
  for (const std::string &remark : source->getRemarks())
    llvm::WithColor::remark() << remark << '\n';
  if (!isChanged)
    return loaded;

  func::FuncOp function = source->getFunction();
  function.setPublic();
  if (!needsNoHost(function) ||
      tile::collect<MatmulOp>(function).size() > kMaxProductsInOnePiece)
    return Loaded{std::move(source)};
  loaded.text = llvm::MemoryBuffer::getMemBufferCopy(
      printWithLocations(function), loaded.text->getBufferIdentifier());
  return loaded;
}
