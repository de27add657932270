#ifndef QGEMM_X86_TD
#define QGEMM_X86_TD

include "qgemm/Dialect/Tile/IR/TileBase.td"

def X86_Dialect : Dialect {
  let name = "qx86";
  let cppNamespace = "::mlir::qgemm::tile::x86";
  let summary = "The dot-product instructions of x86 (internal)";
  let dependentDialects = ["::mlir::qgemm::tile::TileDialect"];
  let useDefaultAttributePrinterParser = 1;
}

def X86_TargetAttr : Tile_TargetAttr<X86_Dialect>;

def X86_VpdpbusdAttr : Tile_InstructionAttr<X86_Dialect, "Vpdpbusd", "vpdpbusd"> {
  let summary = "Four signed-by-unsigned byte products in each lane, into i32";
  let parameters = (ins "int64_t":$lanes);
}

def X86_VpmaddubswAttr
    : Tile_InstructionAttr<X86_Dialect, "Vpmaddubsw", "vpmaddubsw", ["emitFinish"]> {
  let summary = "The same into two i16 in each of 8 lanes, for weights up to a bound";
  let parameters = (ins "int64_t":$largestRhs);
}

def X86_VpmaddwdAttr : Tile_InstructionAttr<X86_Dialect, "Vpmaddwd", "vpmaddwd"> {
  let summary = "Two i16 products in each lane, into i32";
  let parameters = (ins "int64_t":$lanes);
}

def X86_Vdpbf16psAttr : Tile_InstructionAttr<X86_Dialect, "Vdpbf16ps", "vdpbf16ps"> {
  let summary = "Two bf16 products in each lane, into f32. It flushes subnormals";
  let parameters = (ins "int64_t":$lanes);
}

#endif // QGEMM_X86_TD
