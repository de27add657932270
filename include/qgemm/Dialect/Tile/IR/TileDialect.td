#ifndef QGEMM_TILE_DIALECT_TD
#define QGEMM_TILE_DIALECT_TD

include "mlir/IR/DialectBase.td"

def Tile_Dialect : Dialect {
  let name = "qtile";
  let cppNamespace = "::mlir::qgemm::tile";
  let summary = "The levels between the public dialect and LLVM IR (internal)";
  let description = [{
    Nothing here is promised to stay. A *tile* is a vector of rank 2, and
    `arith` ops work on it as they are. A *fragment* is a flat vector: the part
    of a tile that one thread holds at one time.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::func::FuncDialect",
    "::mlir::math::MathDialect",
    "::mlir::qgemm::QGemmDialect",
    "::mlir::tensor::TensorDialect",
    "::mlir::scf::SCFDialect",
    "::mlir::vector::VectorDialect",
    "::mlir::LLVM::LLVMDialect"
  ];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

#endif // QGEMM_TILE_DIALECT_TD
