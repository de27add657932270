// The public dialect's attributes, layouts and clauses, on their ops. What
// parses prints as text that parses to the same, and a layout places every
// element once.

#include "Fuzz.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Parser/Parser.h"
#include "qgemm/Dialect/QGemm/IR/QGemm.h"
#include "qgemm/Support/CheckLimits.h"
#include "llvm/Support/MemoryBufferRef.h"

#include <set>

using namespace mlir;
using namespace mlir::qgemm;

/// A context never frees an attribute, so it is replaced now and then.
static MLIRContext &getContext() {
  static std::optional<MLIRContext> context;
  static unsigned uses = 0;
  if (uses++ % 1024 == 0) {
    context.emplace(MLIRContext::Threading::DISABLED);
    context->loadDialect<QGemmDialect, func::FuncDialect>();
    context->printOpOnDiagnostic(false);
    context->getDiagEngine().registerHandler([](Diagnostic &) {});
  }
  return *context;
}

static void checkPlaces(LayoutAttr attribute) {
  constexpr Point kShape = {5, 37};
  const Layout &layout = attribute.getLayout();
  Point storage = layout.getStorageShape(kShape);
  std::set<Point> taken;
  for (Point point : Layout::rectangle(kShape).getPoints()) {
    Point place = layout.locate(point, kShape);
    assert(place[kRow] < storage[kRow] && place[kColumn] < storage[kColumn]);
    taken.insert(place);
  }
  assert(std::ssize(taken) == kShape[kRow] * kShape[kColumn]);
}

static std::string print(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream(text) << module;
  return text;
}

static void fuzz(StringRef input) {
  std::string text = input.str();
  if (isBytecode(llvm::MemoryBufferRef(text, "")) ||
      errorToBool(checkNesting(text)))
    return;
  MLIRContext &context = getContext();
  auto module = parseSourceString<ModuleOp>(text, &context);
  if (!module)
    return;
  module->walk(
      [](Operation *op) { op->getAttrDictionary().walk(checkPlaces); });
  std::string printed = print(*module);
  auto again = parseSourceString<ModuleOp>(printed, &context);
  assert(again && print(*again) == printed);
}
