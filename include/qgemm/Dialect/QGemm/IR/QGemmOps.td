#ifndef QGEMM_OPS_TD
#define QGEMM_OPS_TD

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "qgemm/Dialect/QGemm/IR/QGemmAttrs.td"

def QGemm_Matrix : 2DTensorOf<[AnySignlessInteger, AnyFloat]>;
def QGemm_WideMatrix : 2DTensorOf<[F32, BF16, F16]>;

class QGemm_Op<string mnemonic, list<Trait> traits = []>
    : Op<QGemm_Dialect, mnemonic, !listconcat(traits, [Pure])> {
  let hasVerifier = 1;
}

def QGemm_MatmulOp : QGemm_Op<"matmul", [AttrSizedOperandSegments,
    DestinationStyleOpInterface, AllTypesMatch<["dest", "result"]>]> {
  let summary = "Destination plus lhs times rhs transposed";
  let description = [{
    ```
    result[m, n] = dest[m, n] + sum over k of lhs[m, k] * rhs[n, k]
    ```

    Either side may carry a clause. Decoding is exact, the sum is kept in f32,
    and the result is rounded once to its type. The order of the sum is the
    target's choice. It may sum the minimums' products apart from the rest.

    If both sides are integers with no high bits, table, minimums or tensor of
    zero points, and every scale block is `*` along K, every target gives the
    same bits:
    `dest + f32(dot) * (lhs_scale * rhs_scale)`, where `dot` is the exact
    integer and each step rounds to f32. That holds while K times the largest
    magnitudes that `data - zero` can have on the two sides is under 2^31: for K
    under 2^17 with signed int8 on both sides, and longer for narrower data.

    It may have these attributes. Any other `qgemm.*` attribute is an error, and
    so is one of these on another op.

    - `qgemm.schedule`, a string, is a hint to the compiler.
    - `qgemm.batch_invariant` keeps the order of the sum the same for every M.
    - `qgemm.inexact_decode` lets a weight times its scale round to 16 bits.
    - `qgemm.f16_sums` lets a GPU sum up to 128 products in f16.
    - `qgemm.bounded_scales` is a promise about the one level of E8M0 scales that
      rhs must then have. No scale is NaN or above 2^9, and none is below 2^-17
      unless its block is all zeros. The result is undefined if that is untrue.

    These rules hold:

    - (M1) Both sides have the same number of columns.
    - (M2) The destination has a row for each row of lhs, and a column for each
      row of rhs.

    ```mlir
    func.func @example(%a: tensor<?x256xf8E4M3FN>, %sa: tensor<?x2xf32>,
                       %w: tensor<384x256xf8E4M3FN>, %sw: tensor<3x2xf32>,
                       %c: tensor<?x384xbf16>) -> tensor<?x384xbf16> {
      %d = qgemm.matmul
          lhs(%a : tensor<?x256xf8E4M3FN> scale %sa : tensor<?x2xf32> per 1x128)
          rhs(%w : tensor<384x256xf8E4M3FN> scale %sw : tensor<3x2xf32> per 128x128)
          into %c : tensor<?x384xbf16>
      return %d : tensor<?x384xbf16>
    }
    ```
  }];
  let arguments = (ins
    QGemm_Matrix:$lhs, Variadic<QGemm_Matrix>:$lhs_grids, QGemm_ClauseAttr:$lhs_clause,
    QGemm_Matrix:$rhs, Variadic<QGemm_Matrix>:$rhs_grids, QGemm_ClauseAttr:$rhs_clause,
    QGemm_WideMatrix:$dest);
  let results = (outs QGemm_WideMatrix:$result);
  let builders = [OpBuilder<(ins "const Operand &":$lhs, "const Operand &":$rhs,
                                 "::mlir::Value":$dest)>];
  let assemblyFormat = [{
    `lhs` `(` $lhs `:` type($lhs) `` custom<Clause>($lhs_grids, type($lhs_grids), $lhs_clause) `)`
    `rhs` `(` $rhs `:` type($rhs) `` custom<Clause>($rhs_grids, type($rhs_grids), $rhs_clause) `)`
    `into` $dest attr-dict `:` type($dest)
  }];
  let hasCanonicalizeMethod = 1;
  let extraClassDeclaration = [{
    Operand getLhsOperand() { return {getLhs(), getLhsGrids(), getLhsClause()}; }
    Operand getRhsOperand();
    ::mlir::MutableOperandRange getDpsInitsMutable() { return getDestMutable(); }
  }];
}

def QGemm_FindScaleOp : QGemm_Op<"find_scale"> {
  let summary = "One scale per block, by a named rule";
  let description = [{
    Let `a` be the block's largest magnitude, or `min_amax` if that is larger,
    and `e` be `floor(log2 largest)`. In f32:

    | Rule | Scale |
    |---|---|
    | `ratio` | `a / largest`, and then divided by `global` if there is one |
    | `rceil` | That ratio, rounded up to a power of two |
    | `floor` | `2^(floor(log2 a) - e)` |
    | `ceil` | `2^(ceil(log2 a) - e)` |
    | `even` | As `floor`, once `a` is rounded to `mantissa_bits` bits, ties up |
    | `mean` | As `ratio`, but `a` is the mean magnitude, found in f64 |

    An empty block's magnitude is 0, and so are the power of two for 0 and
    `0 / 0`. A block whose magnitude is 0, before `min_amax`, gets `if_zero`
    instead, if that is given. The scale is then raised to `min_scale`, clamped
    to its type's positive finite range, and rounded to nearest even. It is NaN
    if the block holds a NaN or an infinity, or if `global` is NaN.

    - (F1) The result is a tensor of float scales for the input, by (Q4) and (Q5).
    - (F2) `largest` is positive, and it and the limits are finite and not
      negative.
    - (F3) `f8E8M0FNU` scales need a rule that gives powers of two.
    - (F4) `even` needs `mantissa_bits`, from 0 to 22. No other rule takes it.
    - (F5) `global` is 1x1, and only `ratio`, `rceil` and `mean` take it.

    ```mlir
    func.func @example(%x: tensor<?x256xbf16>) -> tensor<?x2xf32> {
      %s = qgemm.find_scale ratio %x per 1x128 largest 448.0 min_scale 1.0e-12
          : tensor<?x256xbf16> -> tensor<?x2xf32>
      return %s : tensor<?x2xf32>
    }
    ```
  }];
  let arguments = (ins
    QGemm_ScaleRule:$rule, QGemm_WideMatrix:$input, QGemm_BlockAttr:$block,
    F32Attr:$largest, Optional<2DTensorOf<[F32]>>:$global,
    OptionalAttr<F32Attr>:$min_amax, OptionalAttr<F32Attr>:$min_scale,
    OptionalAttr<F32Attr>:$if_zero, OptionalAttr<I32Attr>:$mantissa_bits);
  let results = (outs QGemm_Matrix:$result);
  let assemblyFormat = [{
    $rule $input `per` custom<BlockShape>($block) `largest` $largest
    oilist(`global` `(` $global `:` type($global) `)` | `min_amax` $min_amax
           | `min_scale` $min_scale | `if_zero` $if_zero
           | `mantissa_bits` $mantissa_bits)
    attr-dict `:` type($input) `->` type($result)
  }];
}

def QGemm_QuantizeOp : QGemm_Op<"quantize"> {
  let summary = "The codes nearest to the input, under given scales";
  let description = [{
    With `s` the product of an element's scales, in f32:

    ```
    result = saturate(round(input / s) + zero)
    result = saturate(round(input * (n / s)) + zero)     with `reciprocal n`
    ```

    Ties go to even, or toward zero with `rounding nearest_toward_zero`. Results
    saturate at the type's largest finite values, and a zero keeps its sign
    where the type has one. If `s` is NaN, all bits of the code are 0. Any other
    NaN becomes the type's positive NaN with all fraction bits set (0x80 for
    the `FNUZ` types), or all bits 0 in a type that has none.

    - (Z1) The result has the input's shape, and is at most 8 bits wide.
    - (Z2) `reciprocal` is positive and finite.
    - (Z3) The clause has no high bits, table or minimums.

    ```mlir
    func.func @example(%x: tensor<?x256xbf16>, %s: tensor<?x2xf32>)
        -> tensor<?x256xf8E4M3FN> {
      %q = qgemm.quantize %x : tensor<?x256xbf16>
          to(tensor<?x256xf8E4M3FN> scale %s : tensor<?x2xf32> per 1x128)
          reciprocal 1.0
      return %q : tensor<?x256xf8E4M3FN>
    }
    ```
  }];
  let arguments = (ins
    QGemm_WideMatrix:$input, Variadic<QGemm_Matrix>:$grids, QGemm_ClauseAttr:$clause,
    DefaultValuedAttr<QGemm_Rounding, "::mlir::qgemm::Rounding::NearestEven">:$rounding,
    OptionalAttr<F32Attr>:$reciprocal);
  let results = (outs QGemm_Matrix:$result);
  let assemblyFormat = [{
    $input `:` type($input)
    `to` `(` type($result) `` custom<Clause>($grids, type($grids), $clause) `)`
    (`reciprocal` $reciprocal^)? (`rounding` $rounding^)? attr-dict
  }];
  let extraClassDeclaration = [{
    Operand getQuantized() { return {getResult(), getGrids(), getClause()}; }
  }];
}

def QGemm_DequantizeOp : QGemm_Op<"dequantize"> {
  let summary = "The values of a quantized operand";
  let description = [{
    Computes them in f32, and rounds them to nearest even in the result's type.
    An f32 result that feeds a `matmul` folds into that op's clause.

    - (D1) The result has the data's shape.

    ```mlir
    func.func @example(%q: tensor<8x256xi8>, %s: tensor<8x1xf32>)
        -> tensor<8x256xf32> {
      %x = qgemm.dequantize(%q : tensor<8x256xi8> scale %s : tensor<8x1xf32> per 1x*)
          -> tensor<8x256xf32>
      return %x : tensor<8x256xf32>
    }
    ```
  }];
  let arguments = (ins
    QGemm_Matrix:$data, Variadic<QGemm_Matrix>:$grids, QGemm_ClauseAttr:$clause);
  let results = (outs QGemm_WideMatrix:$result);
  let assemblyFormat = [{
    `(` $data `:` type($data) `` custom<Clause>($grids, type($grids), $clause) `)`
    attr-dict `->` type($result)
  }];
  let extraClassDeclaration = [{
    Operand getQuantized() { return {getData(), getGrids(), getClause()}; }
  }];
}

def QGemm_UnpackOp : QGemm_Op<"unpack"> {
  let summary = "The matrix that storage holds under a layout";
  let description = [{
    Costs nothing: whatever uses the result reads the storage in place, and
    ignores its padding. The layout is row-major unless `as` gives one. `sizes`
    gives the result's dynamic sizes, which bytes alone do not settle.

    - (P1) The matrix has a type of (Q1), (Q4) or (Q6).
    - (P2) Storage is `i8` for elements under 8 bits, `i8` or their own type for
      8-bit elements, and their own type for wider ones.
    - (P3) `N per B` is for elements under 8 bits, N of which fit in B bits.
    - (P4) Storage has the shape that the layout gives to the matrix.
    - (P5) There is one size for each dynamic size of the result.

    ```mlir
    func.func @example(%bytes: tensor<8x16xi8>) -> tensor<8x64xf32> {
      %q = qgemm.unpack %bytes : tensor<8x16xi8> -> tensor<8x64xi2>
      %x = qgemm.dequantize(%q : tensor<8x64xi2> as ternary) -> tensor<8x64xf32>
      return %x : tensor<8x64xf32>
    }
    ```
  }];
  let arguments = (ins QGemm_Matrix:$storage, Variadic<Index>:$sizes,
                       OptionalAttr<QGemm_LayoutAttr>:$layout);
  let results = (outs QGemm_Matrix:$result);
  let assemblyFormat = [{
    $storage `:` type($storage) (`as` qualified($layout)^)?
    (`sizes` `(` $sizes^ `)`)? attr-dict `->` type($result)
  }];
  let extraClassDeclaration = [{
    /// The layout attribute's value, or row-major without one.
    Layout getStorageLayout();
  }];
}

def QGemm_PackOp : QGemm_Op<"pack"> {
  let summary = "The storage that holds a matrix under a layout";
  let description = [{
    The inverse of `unpack`, under rules (P1) to (P4). Padding and unused bits
    are written as zero.

    ```mlir
    func.func @example(%s: tensor<130x5xf8E4M3FN>) -> tensor<2x1024xi8> {
      %bytes = qgemm.pack %s : tensor<130x5xf8E4M3FN>
          as #qgemm.layout<(r, c) -> [r/128, c/4, r mod 32, r/32 mod 4, c mod 4]>
          -> tensor<2x1024xi8>
      return %bytes : tensor<2x1024xi8>
    }
    ```
  }];
  let arguments = (ins QGemm_Matrix:$input, OptionalAttr<QGemm_LayoutAttr>:$layout);
  let results = (outs QGemm_Matrix:$result);
  let assemblyFormat = [{
    $input `:` type($input) (`as` qualified($layout)^)? attr-dict `->` type($result)
  }];
  let extraClassDeclaration = [{
    /// The layout attribute's value, or row-major without one.
    Layout getStorageLayout();
  }];
}

def QGemm_FusedOp : Op<QGemm_Dialect, "fused", [RecursiveMemoryEffects,
    RecursivelySpeculatable, NoRegionArguments,
    SingleBlockImplicitTerminator<"YieldOp">]> {
  let summary = "Ops that run as one kernel";
  let description = [{
    Means the same as its body without the region. `qgemm-fuse-epilogue` forms
    it around a product, a `find_scale` or an op on whole rows, and what follows
    from that. A user may write one too. Whatever in it cannot share the kernel
    runs as a further one, and `--explain` says why.

    - (U1) It yields one value of each result's type.

    ```mlir
    func.func @example(%a: tensor<8x64xf32>, %w: tensor<16x64xf32>,
                       %c: tensor<8x16xf32>) -> tensor<8x16xf32> {
      %y = qgemm.fused -> tensor<8x16xf32> {
        %d = qgemm.matmul lhs(%a : tensor<8x64xf32>) rhs(%w : tensor<16x64xf32>)
            into %c : tensor<8x16xf32>
        %t = math.tanh %d : tensor<8x16xf32>
        qgemm.yield %t : tensor<8x16xf32>
      }
      return %y : tensor<8x16xf32>
    }
    ```
  }];
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "`->` type($results) $region attr-dict";
  let hasRegionVerifier = 1;
}

include "qgemm/Dialect/QGemm/IR/QGemmGroupOps.td"
include "qgemm/Dialect/QGemm/IR/QGemmRowOps.td"

def QGemm_YieldOp : Op<QGemm_Dialect, "yield", [Pure, Terminator,
    ParentOneOf<["FusedOp", "GroupedOp", "BatchOp"]>]> {
  let summary = "The results of a region";
  let arguments = (ins Variadic<AnyRankedTensor>:$values);
  let builders = [OpBuilder<(ins), [{}]>];
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

#endif // QGEMM_OPS_TD
