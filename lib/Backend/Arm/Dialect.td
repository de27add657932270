#ifndef QGEMM_ARM_TD
#define QGEMM_ARM_TD

include "qgemm/Dialect/Tile/IR/TileBase.td"

def Arm_Dialect : Dialect {
  let name = "qarm";
  let cppNamespace = "::mlir::qgemm::tile::arm";
  let summary = "The dot-product instructions of AArch64 (internal)";
  let dependentDialects = ["::mlir::qgemm::tile::TileDialect"];
  let useDefaultAttributePrinterParser = 1;
}

def Arm_TargetAttr : Tile_TargetAttr<Arm_Dialect>;

def Arm_SdotAttr : Tile_InstructionAttr<Arm_Dialect, "Sdot", "sdot"> {
  let summary = "Four signed byte products in each lane, into i32";
  let parameters = (ins "int64_t":$lanes);
}

def Arm_SmmlaAttr : Tile_InstructionAttr<Arm_Dialect, "Smmla", "smmla", ["emitFinish"]> {
  let summary = "Eight of them for two rows, as a 2x2 matrix for each pair of lanes";
  let parameters = (ins "int64_t":$lanes);
}

#endif // QGEMM_ARM_TD
