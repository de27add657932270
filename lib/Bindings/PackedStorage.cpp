#include "qgemm/Bindings/Bindings.h"

#include "Options.h"
#include "mlir/AsmParser/AsmParser.h"
#include "qgemm/Backend/Generic/CpuBackend.h"
#include "qgemm/Jit/TargetSelection.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::qgemm;

bindings::Failure bindings::findPackedStorage(std::string_view target,
                                              int device,
                                              std::string_view element,
                                              std::string_view encoding,
                                              int64_t rows, int64_t columns,
                                              PackedStorage &storage) {
  llvm::Expected<const Target *> concrete =
      resolveTarget(makeOptions("", target, "", device));
  if (!concrete)
    return toString(concrete.takeError());
  // The interpreter reads every layout alike.
  if (!*concrete)
    return std::nullopt;

  MLIRContext context(MLIRContext::Threading::DISABLED);
  Type type = parseType(element, &context);
  std::optional<Encoding> codes = symbolizeEncoding(encoding);
  if (!type || !isStorableType(type) || !codes)
    return llvm::formatv("{0} as {1} is not a data type", element, encoding)
        .str();
  const tile::Backend &backend = *(*concrete)->backend;
  backend.loadDialects(&context);
  std::optional<tile::PackedForm> form =
      backend.getPackedForm(**concrete, type, *codes);
  if (!form)
    return std::nullopt;

  const Packing &packing = form->layout.packing;
  Point shape = form->layout.getStorageShape({rows, columns});
  // A GPU's memory is scarce, so padding may add at most 2%.
  if ((*concrete)->isGpu() &&
      shape[kRow] * shape[kColumn] * 50 > rows * columns * 51)
    return std::nullopt;
  // A CPU multiplies so few rows fastest along K, as they are.
  if (!(*concrete)->isGpu() && rows <= tile::generic::kMostInnerColumns)
    return std::nullopt;
  storage = {.layout = form->layout.str(),
             .encoding = stringifyEncoding(form->encoding).str(),
             .constantZero = form->constantZero,
             .rows = shape[kRow],
             .rowBytes = packing.countBytes(shape[kColumn],
                                            type.getIntOrFloatBitWidth())};
  if (!packing.isDense())
    storage.layout +=
        llvm::formatv(", {0} per {1}", packing.count, packing.wordBits).str();
  return std::nullopt;
}
