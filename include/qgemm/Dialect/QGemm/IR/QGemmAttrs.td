#ifndef QGEMM_ATTRS_TD
#define QGEMM_ATTRS_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "qgemm/Dialect/QGemm/IR/QGemmDialect.td"

class QGemm_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::mlir::qgemm";
}

def QGemm_Encoding : QGemm_Enum<"Encoding", "how integer codes are read", [
  I32EnumAttrCase<"Signed", 0, "signed">,
  I32EnumAttrCase<"Unsigned", 1, "unsigned">,
  I32EnumAttrCase<"Ternary", 2, "ternary">]>;

def QGemm_Rounding : QGemm_Enum<"Rounding", "where ties go", [
  I32EnumAttrCase<"NearestEven", 0, "nearest_even">,
  I32EnumAttrCase<"NearestTowardZero", 1, "nearest_toward_zero">]>;

def QGemm_ScaleRule : QGemm_Enum<"ScaleRule", "how a block gets its scale", [
  I32EnumAttrCase<"Ratio", 0, "ratio">,
  I32EnumAttrCase<"Mean", 1, "mean">,
  I32EnumAttrCase<"Floor", 2, "floor">,
  I32EnumAttrCase<"Ceil", 3, "ceil">,
  I32EnumAttrCase<"Even", 4, "even">,
  I32EnumAttrCase<"RatioCeil", 5, "rceil">]>;

class QGemm_Attr<string name, string attrMnemonic>
    : AttrDef<QGemm_Dialect, name> {
  let mnemonic = attrMnemonic;
}

def QGemm_BlockAttr : QGemm_Attr<"Block", "block"> {
  let summary = "The rows and columns that share one scale or zero point";
  let description = [{
    Written `1x128`. A `*` stands for the whole axis. A size is at most 2^30.
  }];
  let parameters = (ins "int64_t":$rows, "int64_t":$columns);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// The size that stands for `*`.
    static constexpr int64_t kWhole = 0;

    int64_t getSize(unsigned axis) const {
      return axis == 0 ? getRows() : getColumns();
    }
    bool isWhole(unsigned axis) const { return getSize(axis) == kWhole; }

    /// The number of blocks along `axis`, which may be dynamic if `size` is.
    int64_t countBlocks(unsigned axis, int64_t size, int64_t origin = 0) const;
  }];
}

def QGemm_ClauseAttr : QGemm_Attr<"Clause", "clause"> {
  let summary = "The constant part of an operand clause";
  let description = [{
    Only the generic form shows it. The op's `grids` operands are the high bits
    and the zero points, where there are any, and then one tensor for each of
    `scaleBlocks` and `minimumBlocks`. `unsignedGrids` has the positions of the
    levels that are read `as unsigned`.
  }];
  let parameters = (ins
    DefaultValuedParameter<"::mlir::qgemm::Encoding",
                           "::mlir::qgemm::Encoding::Signed">:$encoding,
    DefaultValuedParameter<"int64_t", "0">:$constantZero,
    OptionalParameter<"::mlir::qgemm::BlockAttr">:$zeroBlock,
    OptionalParameter<"::mlir::ArrayAttr">:$scaleBlocks,
    DefaultValuedParameter<"int64_t", "0">:$originRow,
    DefaultValuedParameter<"int64_t", "0">:$originColumn,
    DefaultValuedParameter<"bool", "false">:$hasHighBits,
    OptionalParameter<"::mlir::DenseF32ArrayAttr">:$table,
    OptionalParameter<"::mlir::ArrayAttr">:$minimumBlocks,
    OptionalParameter<"::mlir::DenseI64ArrayAttr">:$unsignedGrids);
  let builders = [AttrBuilder<(ins "::mlir::qgemm::Encoding":$encoding,
      "int64_t":$constantZero, "::mlir::qgemm::BlockAttr":$zeroBlock,
      "::mlir::ArrayAttr":$scaleBlocks, "int64_t":$originRow, "int64_t":$originColumn), [{
    return $_get($_ctxt, encoding, constantZero, zeroBlock, scaleBlocks, originRow,
                 originColumn, false, ::mlir::DenseF32ArrayAttr(), ::mlir::ArrayAttr(),
                 ::mlir::DenseI64ArrayAttr());
  }]>];
  let extraClassDeclaration = [{
    size_t countGrids() const;
  }];
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def QGemm_LayoutAttr : QGemm_Attr<"Layout", "layout"> {
  let summary = "The order and bit packing of a matrix in storage";
  let description = [{
    A layout splits the row and column indices into digits, and lists them from
    the slowest to the fastest. `c/4 mod 8` is the digit `(c div 4) mod 8`. The
    digits of an axis must cover it once, and each axis is padded to a whole
    number of its leading digit.

    Storage is a matrix too. Its row is the first digit, and the other digits
    run along that row. Elements narrower than a byte are packed lowest bits
    first, and each row starts on a byte. They are dense, unless `N per B` puts
    N of them in the low bits of each word of B bits.

    ```mlir
    #rows    = #qgemm.layout<(r, c) -> [r, c]>
    #columns = #qgemm.layout<(r, c) -> [c, r]>
    #sf128x4 = #qgemm.layout<(r, c) -> [r/128, c/4, r mod 32, r/32 mod 4, c mod 4]>
    #fp6     = #qgemm.layout<(r, c) -> [r, c], 3 per 32>
    ```
  }];
  let parameters = (ins "::mlir::qgemm::Layout":$layout);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

#endif // QGEMM_ATTRS_TD
