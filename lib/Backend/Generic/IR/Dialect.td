#ifndef QGEMM_GENERIC_TD
#define QGEMM_GENERIC_TD

include "qgemm/Dialect/Tile/IR/TileBase.td"

def Generic_Dialect : Dialect {
  let name = "qgeneric";
  let cppNamespace = "::mlir::qgemm::tile::generic";
  let summary = "Instructions that any CPU has, in portable vector code (internal)";
  let dependentDialects = ["::mlir::qgemm::tile::TileDialect"];
  let useDefaultAttributePrinterParser = 1;
}

def Generic_TargetAttr : Tile_TargetAttr<Generic_Dialect>;

def Generic_FmaAttr : Tile_InstructionAttr<Generic_Dialect, "Fma", "fma"> {
  let summary = "One product in each lane, in f32 or i32";
  let parameters = (ins "int64_t":$lanes, "::mlir::Type":$element);
}

def Generic_InnerAttr
    : Tile_InstructionAttr<Generic_Dialect, "Inner", "inner", ["emitFinish"]> {
  let summary = "An inner product with its lanes along K, in f32 or i32";
  let description = [{
    It needs neither a vector's worth of columns nor transposed weights, but
    each result ends in a horizontal sum.
  }];
  let parameters = (ins "int64_t":$lanes, "::mlir::Type":$element);
}

def Generic_Dot4Attr : Tile_InstructionAttr<Generic_Dialect, "Dot4", "dot4"> {
  let summary = "Four signed-by-unsigned byte products in each lane, into i32";
  let parameters = (ins "int64_t":$lanes);
}

def Generic_TableAttr : Tile_InstructionAttr<Generic_Dialect, "Table", "table"> {
  let summary = "What `dot4` computes for 2-bit weights, by table lookup";
  let description = [{
    `qgeneric-vectorize` expands a whole dot with this attribute at once, since
    its tables are shared by all the columns of a tile.
  }];
  let parameters = (ins "int64_t":$lanes);
}

#endif // QGEMM_GENERIC_TD
