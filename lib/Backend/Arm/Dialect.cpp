#include "Dialect.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::arm;

#include "Dialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "Attrs.cpp.inc"

void ArmDialect::initialize() {
  // A kernel for one of these targets may use the portable instructions too.
  getContext()->getOrLoadDialect("qgeneric");
  addAttributes<
#define GET_ATTRDEF_LIST
#include "Attrs.cpp.inc"
      >();
}
