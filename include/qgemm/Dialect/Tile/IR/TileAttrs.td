#ifndef QGEMM_TILE_ATTRS_TD
#define QGEMM_TILE_ATTRS_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/Interfaces.td"
include "qgemm/Dialect/Tile/IR/TileDialect.td"

class Tile_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::mlir::qgemm::tile";
}

def Tile_Statistic : Tile_Enum<"Statistic", "what a block is reduced to", [
  I32EnumAttrCase<"AbsMax", 0, "absmax">,
  I32EnumAttrCase<"AbsMean", 1, "absmean">,
  I32EnumAttrCase<"Sum", 2, "sum">,
  I32EnumAttrCase<"Max", 3, "max">]>;

def Tile_Engine : Tile_Enum<"Engine", "how an asynchronous copy is made", [
  // Each thread copies a few bytes.
  I32EnumAttrCase<"Async", 0, "async">,
  // One thread has a copy engine move the whole tile.
  I32EnumAttrCase<"Bulk", 1, "bulk">,
  // The same, into the shared memory of every block of the cluster.
  I32EnumAttrCase<"Multicast", 2, "multicast">]>;

def Tile_FragmentAttr : AttrDef<Tile_Dialect, "Fragment"> {
  let mnemonic = "fragment";
  let summary = "Which elements of a tile a flat vector holds, in order";
  let parameters = (ins "::mlir::qgemm::Layout":$layout);
  let hasCustomAssemblyFormat = 1;
}

def Tile_ScheduleAttr : AttrDef<Tile_Dialect, "Schedule"> {
  let mnemonic = "schedule";
  let summary = "A kernel's schedule, which is written as users write it";
  let parameters = (ins AttrParameter<"::mlir::qgemm::Schedule", "",
                                      "const ::mlir::qgemm::Schedule &">:$value);
  let hasCustomAssemblyFormat = 1;
}

def Tile_TargetInterface : AttrInterface<"TargetAttrInterface"> {
  let cppNamespace = "::mlir::qgemm::tile";
  let description = "The target that a module is being compiled for.";
  let methods = [
    InterfaceMethod<"Its row in its back end's table.",
      "const ::mlir::qgemm::Target &", "getTarget">
  ];
}

def Tile_Instruction : AttrInterface<"Instruction"> {
  let cppNamespace = "::mlir::qgemm::tile";
  let description = [{
    A multiply-accumulate instruction of some back end. An accumulation is
    `qtile.mma_begin`, any number of `qtile.mma`, and `qtile.mma_finish`.
  }];
  let methods = [
    InterfaceMethod<"Its name in a schedule.", "::llvm::StringRef", "getName",
      (ins), "return ConcreteAttr::getMnemonic();">,
    InterfaceMethod<"Its shape, types and fragment layouts.",
      "::mlir::qgemm::tile::InstructionInfo", "getInfo">,
    InterfaceMethod<"Makes an accumulator of the given registers.",
      "::mlir::Value", "emitBegin",
      (ins "::mlir::qgemm::Emitter &":$b, "::mlir::Value":$registers),
      "", "return registers;">,
    InterfaceMethod<"Emits the instruction, and returns the new accumulator.",
      "::mlir::Value", "emitStep",
      (ins "::mlir::qgemm::Emitter &":$b,
           "const ::mlir::qgemm::tile::MmaStep &":$step)>,
    InterfaceMethod<"Converts a finished accumulator to f32 or i32.",
      "::mlir::Value", "emitFinish",
      (ins "::mlir::qgemm::Emitter &":$b, "::mlir::Value":$accumulator),
      "", "return accumulator;">
  ];
}

def Tile_ViewType : TypeDef<Tile_Dialect, "View"> {
  let mnemonic = "view";
  let summary = "a matrix in memory";
  let parameters = (ins "::mlir::Type":$elementType);
  let assemblyFormat = "`<` $elementType `>`";
}

def Tile_PipelineType : TypeDef<Tile_Dialect, "Pipeline"> {
  let mnemonic = "pipeline";
  let summary = "the synchronization state of a multi-stage pipeline";
}

def Tile_GroupsType : TypeDef<Tile_Dialect, "Groups"> {
  let mnemonic = "groups";
  let summary = "a division of rows into groups";
}

def Tile_InFlightType : TypeDef<Tile_Dialect, "InFlight"> {
  let mnemonic = "in_flight";
  let summary = "the accumulator of an asynchronous instruction";
  let parameters = (ins "::mlir::VectorType":$registers);
  let assemblyFormat = "`<` qualified($registers) `>`";
}

#endif // QGEMM_TILE_ATTRS_TD
