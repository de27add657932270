// What the ops of this dialect and of the back ends' dialects share.

#ifndef QGEMM_TILE_BASE_TD
#define QGEMM_TILE_BASE_TD

include "mlir/Dialect/LLVMIR/LLVMOpBase.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "qgemm/Dialect/Tile/IR/TileAttrs.td"

def Tile_Pointer : LLVM_PointerInAddressSpace<0>;
def Tile_Tile : VectorOfRank<[2]>;
def Tile_Flat : VectorOfRank<[1]>;
def Tile_Matrix : AnyTypeOf<[2DTensorOf<[AnyType]>, Tile_Tile]>;

defvar Tile_Positive = ConfinedAttr<I64Attr, [IntPositive]>;
defvar Tile_Count = ConfinedAttr<I64Attr, [IntNonNegative]>;
defvar Tile_OptionalCount =
    ConfinedAttr<DefaultValuedOptionalAttr<I64Attr, "0">, [IntNonNegative]>;

defvar Tile_Reads = MemoryEffects<[MemRead]>;
defvar Tile_Writes = MemoryEffects<[MemWrite]>;

def Tile_InKernel : PredOpTrait<"it is inside a qtile.kernel",
    CPred<"$_op.getParentOfType<::mlir::qgemm::tile::KernelOp>()">>;

// Lowerings read the operands of the op that defines a view, a pipeline or a
// division into groups, so such a value must not pass through a block argument.
class Tile_DefinedBy<string operand, string opClass, string mnemonic>
    : PredOpTrait<"its " # operand # " is the result of qtile." # mnemonic,
        CPred<"$" # operand # ".getDefiningOp<::mlir::qgemm::tile::" # opClass # ">()">>;
defvar Tile_OfView = Tile_DefinedBy<"view", "ViewOp", "view">;
defvar Tile_OfGroups = Tile_DefinedBy<"groups", "GroupsOp", "groups">;
defvar Tile_OfPipeline = Tile_DefinedBy<"pipeline", "PipelineOp", "pipeline">;

// An op that addresses a view at a row and a column. It need not check the
// view's size along an axis that is marked in bounds.
class Tile_AccessOpBase<Dialect dialect, string mnemonic, list<Trait> traits>
    : Op<dialect, mnemonic, traits # [Tile_OfView]> {
  dag position = (ins Tile_ViewType:$view, Index:$row, Index:$column,
                      UnitAttr:$rows_in_bounds, UnitAttr:$columns_in_bounds);
  let hasVerifier = 1;
  let extraClassDeclaration = "ViewPosition getPosition();";
  let extraClassDefinition = [{
    ViewPosition $cppClass::getPosition() {
      return {getView().getDefiningOp<ViewOp>(), {getRow(), getColumn()},
              {getRowsInBounds(), getColumnsInBounds()}};
    }
  }];
}

class Tile_FragmentReadOp<Dialect dialect, string mnemonic>
    : Tile_AccessOpBase<dialect, mnemonic, [Tile_Reads]> {
  let arguments = !con(position, (ins Tile_FragmentAttr:$fragment));
  let results = (outs Tile_Flat:$result);
  let builders = [OpBuilder<(ins "const ViewPosition &":$position,
                                 "const Layout &":$fragment), [{
    addPosition<Properties>($_builder, $_state, position).fragment =
        $_builder.getAttr<FragmentAttr>(fragment);
    $_state.addTypes(
        VectorType::get(fragment.size(), position.view.getElementType()));
  }]>];
  let assemblyFormat = [{
    $view `[` $row `,` $column `]` $fragment attr-dict
    `:` type($view) `->` type($result)
  }];
}

class Tile_FragmentWriteOp<Dialect dialect, string mnemonic>
    : Tile_AccessOpBase<dialect, mnemonic, [Tile_Writes]> {
  let arguments = !con((ins Tile_Flat:$value), position,
                       (ins Tile_FragmentAttr:$fragment));
  let builders = [OpBuilder<(ins "::mlir::Value":$value,
      "const ViewPosition &":$position, "const Layout &":$fragment), [{
    $_state.addOperands(value);
    addPosition<Properties>($_builder, $_state, position).fragment =
        $_builder.getAttr<FragmentAttr>(fragment);
  }]>];
  let assemblyFormat = [{
    $value `,` $view `[` $row `,` $column `]` $fragment attr-dict
    `:` type($value) `,` type($view)
  }];
}

// A back end's instruction. The mnemonic is also its name in a schedule.
class Tile_InstructionAttr<Dialect dialect, string name, string attrMnemonic,
                           list<string> overrides = []>
    : AttrDef<dialect, name,
              [DeclareAttrInterfaceMethods<Tile_Instruction, overrides>]> {
  let mnemonic = attrMnemonic;
  let assemblyFormat = "`<` params `>`";
  let genVerifyDecl = 1;
}

// One of a back end's targets. The dialect's namespace must have getBackend().
class Tile_TargetAttr<Dialect dialect>
    : AttrDef<dialect, "Target", [DeclareAttrInterfaceMethods<Tile_TargetInterface>]> {
  let mnemonic = "target";
  let summary = "A target of this back end";
  let parameters = (ins StringRefParameter<>:$targetName);
  let assemblyFormat = "`<` $targetName `>`";
  let genVerifyDecl = 1;
  let extraClassDefinition = [{
    const Target &$cppClass::getTarget() const {
      return *getBackend().findTarget(getTargetName());
    }
    LogicalResult $cppClass::verify(function_ref<InFlightDiagnostic()> emitError,
                                    StringRef targetName) {
      if (getBackend().findTarget(targetName))
        return success();
      return emitError() << "'" << targetName << "' is not a target of this back end";
    }
  }];
}

#endif // QGEMM_TILE_BASE_TD
