// Ops on whole tensors inside a kernel, and on the tiles that they become.

def Tile_AsTensorOp : Tile_Op<"as_tensor",
    [Tile_Reads, HasParent<"KernelOp">, Tile_OfView]> {
  let summary = "The contents of a view";
  let arguments = (ins Tile_ViewType:$view);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$view attr-dict `:` type($view) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_MaterializeOp : Tile_Op<"materialize",
    [Tile_Writes, HasParent<"KernelOp">, Tile_OfView]> {
  let summary = "Writes a kernel's result, and zeros in the view's padding";
  let arguments = (ins AnyRankedTensor:$value, Tile_ViewType:$view);
  let assemblyFormat = "$value `in` $view attr-dict `:` type($value) `,` type($view)";
  let hasVerifier = 1;
}

def Tile_ReduceBlocksOp : Tile_Op<"reduce_blocks", [Pure]> {
  let summary = "One statistic for each block of `length` columns";
  let description = [{
    A length of 0 is the whole row. A `transposed` result has a column for each
    row, so that a second op can reduce across rows.
  }];
  let arguments = (ins Tile_Statistic:$statistic, AnyRankedTensor:$input,
                       Tile_Count:$length, UnitAttr:$transposed);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $statistic $input `per` $length (`transposed` $transposed^)? attr-dict
    `:` type($input) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_ScaledDotOp : Tile_Op<"scaled_dot", [Pure, AttrSizedOperandSegments]> {
  let summary = "`qgemm.matmul` on tensors, or one K step of it on tiles";
  let description = [{
    `sums` holds the sum of each block of lhs, which corrects for an offset that
    is added to rhs. On tiles, the scales and zero points have been loaded
    already: along each axis they have the tile's extent or 1. Only the first
    `valid_k` columns then count.
  }];
  let arguments = (ins
    Tile_Matrix:$lhs, Variadic<Tile_Matrix>:$lhs_grids, QGemm_ClauseAttr:$lhs_clause,
    Tile_Matrix:$rhs, Variadic<Tile_Matrix>:$rhs_grids, QGemm_ClauseAttr:$rhs_clause,
    Optional<Tile_Matrix>:$sums, Optional<Index>:$valid_k, Tile_Matrix:$dest,
    OptionalAttr<Tile_Instruction>:$instruction);
  let results = (outs Tile_Matrix:$result);
  let builders = [OpBuilder<(ins
    "const Product &":$product, "::mlir::Value":$sums, "::mlir::Value":$valid_k,
    "::mlir::Value":$dest, "Instruction":$instruction)>];
  let assemblyFormat = [{
    `lhs` `(` $lhs `:` type($lhs) `` custom<Clause>($lhs_grids, type($lhs_grids), $lhs_clause) `)`
    `rhs` `(` $rhs `:` type($rhs) `` custom<Clause>($rhs_grids, type($rhs_grids), $rhs_clause) `)`
    (`sums` `(` $sums^ `:` type($sums) `)`)? (`valid_k` $valid_k^)?
    `into` $dest attr-dict `:` type($dest) `->` type($result)
  }];
  let extraClassDeclaration = [{
    Product getProduct();
  }];
  let hasVerifier = 1;
}

def Tile_ReshapeOp : Tile_Op<"reshape", [Pure]> {
  let summary = "A matrix's elements, in row-major order, as rows of another length";
  let description = [{
    One length must be a multiple of the other. It only changes how memory is
    viewed, so the rows of its input must need no padding in the workspace.
  }];
  let arguments = (ins 2DTensorOf<[AnyFloat]>:$input);
  let results = (outs 2DTensorOf<[AnyFloat]>:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
  let hasVerifier = 1;
}

def Tile_LoadOp : Tile_AccessOpBase<Tile_Dialect, "load", [Tile_Reads]> {
  let summary = "A tile of a view, with zero bits where it is out of bounds";
  let description = [{
    The tile's element `i` is the view's `((position + i) * step + origin) div
    block`. A tensor of scales has a block, and a slice has an origin and a
    step. `weights` marks the loads of a matmul's rhs and of its scales.
  }];
  let arguments = !con(position, (ins OptionalAttr<QGemm_BlockAttr>:$block,
                                      OptionalAttr<DenseI64ArrayAttr>:$origin,
                                      OptionalAttr<DenseI64ArrayAttr>:$step,
                                      UnitAttr:$weights));
  let results = (outs Tile_Tile:$result);
  let builders = [OpBuilder<(ins "const ViewPosition &":$position, "Point":$shape)>];
  let assemblyFormat = [{
    $view `[` $row `,` $column `]` attr-dict `:` type($view) `->` type($result)
  }];
}

def Tile_StoreOp : Tile_AccessOpBase<Tile_Dialect, "store", [Tile_Writes]> {
  let summary = "Writes the part of a tile that is in bounds";
  let description = [{
    `vector` is the shape of the fragments that it moves. With an `engine`, the
    value is a load, and the copy is asynchronous: it is complete when its
    pipeline stage is full. `weights` marks a copy of such a load. With
    `loose_rows`, rows that are out of bounds need not be filled with zeros.
  }];
  let arguments = !con((ins Tile_Tile:$value), position,
                       (ins OptionalAttr<DenseI64ArrayAttr>:$vector,
                            OptionalAttr<Tile_Engine>:$engine, UnitAttr:$weights,
                            UnitAttr:$loose_rows));
  let builders = [OpBuilder<(ins "::mlir::Value":$value, "const ViewPosition &":$position,
                                 CArg<"std::optional<Point>", "{}">:$vector)>];
  let assemblyFormat = [{
    $value `,` $view `[` $row `,` $column `]` (`by` $engine^)? attr-dict
    `:` type($value) `,` type($view)
  }];
}

def Tile_IotaOp : Tile_Op<"iota", [Pure]> {
  let summary = "A tile in which each element is the number of its column";
  let results = (outs VectorOfRankAndType<[2], [I32]>:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Tile_ButterflyOp : Tile_Op<"butterfly", [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "The sum and the difference of each two columns `distance` apart";
  let description = "The sum goes to the column whose number lacks that bit.";
  let arguments = (ins VectorOfRankAndType<[2], [F32]>:$input, Tile_Positive:$distance);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$input `by` $distance attr-dict `:` type($input)";
  let hasVerifier = 1;
}

def Tile_MaskOp : Tile_Op<"mask", [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "Zeroes all but the first `columns` columns";
  let arguments = (ins Tile_Tile:$input, Index:$columns);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$input `,` $columns attr-dict `:` type($input)";
}

def Tile_ReduceOp : Tile_Op<"reduce", [Pure]> {
  let summary = "The sum, or the largest integer, of each block of columns";
  let arguments = (ins Tile_Tile:$input, UnitAttr:$largest);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    (`largest` $largest^)? $input attr-dict `:` type($input) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_RepeatOp : Tile_Op<"repeat", [Pure]> {
  let summary = "Repeats each column, so that a block's value covers the block";
  let arguments = (ins Tile_Tile:$input);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_DotOp : Tile_Op<"dot", [Pure]> {
  let summary = "lhs times rhs transposed, in the types that the instruction takes";
  let description = [{
    Past `valid_k` columns lhs is zero, so those steps may be skipped.
  }];
  let arguments = (ins Tile_Tile:$lhs, Tile_Tile:$rhs, Optional<Index>:$valid_k,
                       Tile_Instruction:$instruction);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $instruction $lhs `,` $rhs (`valid_k` $valid_k^)? attr-dict
    `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_DowncastOp : Tile_Op<"downcast", [Pure, Elementwise]> {
  let summary = "From f32 to a narrower float. To 8 bits or fewer, it saturates";
  let arguments = (ins AnyVectorOfNonZeroRank:$input,
    DefaultValuedAttr<QGemm_Rounding, "::mlir::qgemm::Rounding::NearestEven">:$rounding);
  let results = (outs AnyVectorOfNonZeroRank:$result);
  let assemblyFormat = "$input ($rounding^)? attr-dict `:` type($input) `to` type($result)";
  let hasVerifier = 1;
}

def Tile_DecodeOp : Tile_Op<"decode", [Pure, Elementwise, AttrSizedOperandSegments]> {
  let summary = "Widens narrow elements exactly, and subtracts `zero`";
  let description = [{
    An E4M3 result, or a `raw` one, is too small by getDecodingFactor(), which
    saves correcting the exponent. A `raw` E8M0 is right but for its least code and
    NaN. Floats that are decoded to `i8` keep their
    bits, and only get a byte each.

    With `scales`, E2M1 codes become E5M2 and are multiplied by them, which is off
    by getDecodingFactor() too. They must be as `qgemm.bounded_scales` promises,
    and equal for each aligned run of four elements.

    `high` gives unsigned codes their upper bits, for a result of 16 bits. Whole
    codes must have at most 7.
  }];
  let arguments = (ins AnyVectorOfNonZeroRank:$input, QGemm_Encoding:$encoding,
                       DefaultValuedOptionalAttr<I64Attr, "0">:$zero, UnitAttr:$raw,
                       Optional<AnyVectorOfNonZeroRank>:$scales,
                       Optional<AnyVectorOfNonZeroRank>:$high);
  let builders = [OpBuilder<(ins "::mlir::Type":$type, "::mlir::Value":$input,
                                 "Encoding":$encoding, CArg<"int64_t", "0">:$zero), [{
    build($_builder, $_state, type, input, encoding, zero, false, ::mlir::Value(),
          ::mlir::Value());
  }]>];
  let results = (outs AnyVectorOfNonZeroRank:$result);
  let assemblyFormat = [{
    $encoding $input (`times` `(` $scales^ `:` type($scales) `)`)?
    (`high` `(` $high^ `:` type($high) `)`)? attr-dict `:` type($input) `to` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_LookupOp : Tile_Op<"lookup", [Pure, Elementwise]> {
  let summary = "The entries of a table that codes number, as f32 or as integers";
  let arguments = (ins AnyVectorOfNonZeroRank:$codes, DenseF32ArrayAttr:$table);
  let results = (outs AnyVectorOfNonZeroRank:$result);
  let assemblyFormat = "$codes `in` $table attr-dict `:` type($codes) `to` type($result)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Tile_WithScalesOp : Tile_Op<"with_scales",
    [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "A dot's operand, with the scales that its instruction applies";
  let arguments = (ins Tile_Tile:$input, Tile_Tile:$scales);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$input `,` $scales attr-dict `:` type($input) `,` type($scales)";
  let hasVerifier = 1;
}

def Tile_SplitKReduceOp : Tile_Op<"split_k_reduce", [Tile_InKernel]> {
  let summary = "Adds up the partial tiles of the blocks that share a tile's K";
  let description = [{
    Each warp's part of the total arrives in one of the cluster's first `owners`
    blocks. `is_owner` says whether that is this block. In any other block the
    totals are undefined.
  }];
  let arguments = (ins Variadic<AnyVectorOfNonZeroRank>:$parts, Tile_Positive:$owners);
  let results = (outs I1:$is_owner, Variadic<AnyVectorOfNonZeroRank>:$totals);
  let assemblyFormat = [{
    $parts `in` $owners attr-dict `:` type($parts) `->` type($totals)
  }];
  let hasVerifier = 1;
}

def Tile_PrefetchOp : Tile_Op<"prefetch",
    [Tile_InKernel, Tile_DefinedBy<"load", "LoadOp", "load">]> {
  let summary = "Prefetches into L2 a load that `engine` will copy later";
  let arguments = (ins Tile_Tile:$load, Tile_Engine:$engine,
                       DefaultValuedOptionalAttr<I64Attr, "0">:$swizzle);
  let assemblyFormat = "$load `by` $engine attr-dict `:` type($load)";
}
