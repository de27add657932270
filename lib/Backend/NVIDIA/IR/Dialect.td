#ifndef QGEMM_NVIDIA_TD
#define QGEMM_NVIDIA_TD

include "qgemm/Dialect/Tile/IR/TileBase.td"

def Nvidia_Dialect : Dialect {
  let name = "qnvidia";
  let cppNamespace = "::mlir::qgemm::tile::nvidia";
  let summary = "The tensor cores and the TMA of NVIDIA's GPUs (internal)";
  let dependentDialects = ["::mlir::qgemm::tile::TileDialect", "::mlir::NVVM::NVVMDialect"];
  let useDefaultAttributePrinterParser = 1;
}

def Nvidia_TargetAttr : Tile_TargetAttr<Nvidia_Dialect>;

def Nvidia_MmaSyncAttr
    : Tile_InstructionAttr<Nvidia_Dialect, "MmaSync", "mma.sync", ["emitFinish"]> {
  let summary = "A warp's m16n8 on 32 bytes of K, from registers";
  let parameters = (ins "::mlir::Type":$lhs, "::mlir::Type":$rhs,
                        "::mlir::Type":$accumulator);
}

def Nvidia_WgmmaAttr : Tile_InstructionAttr<Nvidia_Dialect, "Wgmma", "wgmma",
                                            ["emitBegin", "emitFinish"]> {
  let summary = "A warpgroup's m64nN on 32 bytes of K. Only lhs may be in registers";
  let description = "A 16-bit operand in shared memory may be M- or N-major.";
  let parameters = (ins "int64_t":$columns, "::mlir::Type":$lhs,
                        "::mlir::Type":$rhs, "::mlir::Type":$accumulator,
                        DefaultValuedParameter<"bool", "false">:$m_major,
                        DefaultValuedParameter<"bool", "false">:$n_major);
  let builders = [AttrBuilder<(ins "int64_t":$columns, "::mlir::Type":$lhs,
      "::mlir::Type":$rhs, "::mlir::Type":$accumulator), [{
    return $_get($_ctxt, columns, lhs, rhs, accumulator, false, false);
  }]>];
  let assemblyFormat = [{
    `<` $columns `,` $lhs `,` $rhs `,` $accumulator (`,` struct($m_major, $n_major)^)? `>`
  }];
}

def Nvidia_MmaBlockScaleAttr
    : Tile_InstructionAttr<Nvidia_Dialect, "MmaBlockScale", "mma.block_scale"> {
  let summary = "Blackwell's `mma.sync` that applies a scale to each `block` of K";
  let parameters = (ins "::mlir::Type":$lhs, "::mlir::Type":$rhs, "int64_t":$block);
}

def Nvidia_Tcgen05Attr : Tile_InstructionAttr<Nvidia_Dialect, "Tcgen05", "tcgen05"> {
  let summary = "A block's m128nN on 32 bytes of K, from shared memory into tensor memory";
  let description = [{
    A step's operands are matrix descriptors. Its accumulator is two words: an
    address in tensor memory, and whether to add to what is there.
  }];
  let parameters = (ins "int64_t":$columns, "::mlir::Type":$lhs,
                        "::mlir::Type":$rhs, "::mlir::Type":$accumulator);
}

def Nvidia_Tcgen05BlockScaleAttr
    : Tile_InstructionAttr<Nvidia_Dialect, "Tcgen05BlockScale", "tcgen05.block_scale"> {
  let summary = "The `tcgen05` that applies a scale to each `block` of K";
  let description = [{
    Each side's scales are two words: an address in tensor memory, and the first
    byte to take of each word there.
  }];
  let parameters = (ins "int64_t":$columns, "::mlir::Type":$lhs,
                        "::mlir::Type":$rhs, "int64_t":$block);
}

defvar Nvidia_TensorMemoryPointer = LLVM_PointerInAddressSpace<6>;

def Nvidia_TensorMemoryOp : Op<Nvidia_Dialect, "tensor_memory",
                               [HasParent<"::mlir::qgemm::tile::KernelOp">]> {
  let summary = "Allocates columns of tensor memory until the kernel ends";
  let description = "In a `qtile.view` of it, the rows are its 128 lanes.";
  let arguments = (ins Tile_Positive:$columns);
  let results = (outs Nvidia_TensorMemoryPointer:$result);
  let assemblyFormat = "$columns attr-dict";
  let hasVerifier = 1;
}

def Nvidia_Tcgen05DotOp : Op<Nvidia_Dialect, "tcgen05_dot", [Tile_InKernel]> {
  let summary = "Starts lhs times rhs transposed, into tensor memory from `column`";
  let description = [{
    The operands, and the block scales of both, are loads from shared memory
    that the tensor core makes itself. The scales pass through tensor memory
    from `scale_column`. In the role that has this op, a `qtile.producer_commit`
    or a `qtile.consumer_release` takes effect when its dots have finished.
  }];
  let arguments = (ins
    Tile_Instruction:$instruction, Tile_Tile:$lhs, Tile_Tile:$rhs,
    Nvidia_TensorMemoryPointer:$memory, Index:$column, I1:$accumulates,
    Variadic<Tile_Tile>:$scales, Tile_OptionalCount:$scale_column);
  let assemblyFormat = [{
    $instruction $lhs `,` $rhs (`scales` `(` $scales^ `:` type($scales) `)`)?
    `into` $memory `[` $column `]` `accumulates` $accumulates attr-dict
    `:` type($lhs) `,` type($rhs)
  }];
  let hasVerifier = 1;
}

def Nvidia_Tcgen05LdOp : Tile_FragmentReadOp<Nvidia_Dialect, "tcgen05_ld"> {
  let summary = "A warp loads 16 lanes of tensor memory, as accumulators of `mma.sync`";
  let description = "The position is the warp's.";
}

def Nvidia_LdMatrixOp : Tile_FragmentReadOp<Nvidia_Dialect, "ldmatrix"> {
  let summary = "A warp loads 8x16-byte matrices, four bytes of each to a lane";
  let description = [{
    The position is the warp's. The fragment's last digit counts the elements in
    those four bytes, and its other digits place the matrices. If the view is
    contiguous along the other axis, the matrices are transposed.
  }];
}

def Nvidia_StMatrixOp : Tile_FragmentWriteOp<Nvidia_Dialect, "stmatrix"> {
  let summary = "A warp stores 8x8 matrices of 16-bit elements, two from each lane";
  let description = "As for `ldmatrix`.";
}

def Nvidia_WgmmaDescriptorOp
    : Tile_AccessOpBase<Nvidia_Dialect, "wgmma_descriptor", [Pure]> {
  let summary = "The matrix descriptor of a `wgmma` operand in shared memory";
  let arguments = position;
  let results = (outs I64:$result);
  let builders = [OpBuilder<(ins "const ViewPosition &":$position), [{
    addPosition<Properties>($_builder, $_state, position);
    $_state.addTypes($_builder.getI64Type());
  }]>];
  let assemblyFormat = "$view `[` $row `,` $column `]` attr-dict `:` type($view)";
}

def Nvidia_ProducerBarrierOp
    : Op<Nvidia_Dialect, "producer_barrier", [Tile_OfPipeline]> {
  let summary = "The mbarrier that TMA copies into the acquired stage must signal";
  let arguments = (ins Tile_PipelineType:$pipeline);
  let results = (outs LLVM_PointerInAddressSpace<3>:$barrier);
  let assemblyFormat = "$pipeline attr-dict";
}

def Nvidia_ConsumerSkipOp
    : Op<Nvidia_Dialect, "consumer_skip", [Tile_OfPipeline]> {
  let summary = "Passes over `count` stages, which another consumer takes";
  let arguments = (ins Tile_PipelineType:$pipeline, Index:$count);
  let assemblyFormat = "$pipeline `,` $count attr-dict";
}

def Nvidia_StreamKRangeOp
    : Op<Nvidia_Dialect, "stream_k_range", [Pure, Tile_InKernel]> {
  let summary = "Those of its tile's K `steps` that the current task sums";
  let description = "Outside the loop over tasks, that is the block's first.";
  let arguments = (ins Index:$steps);
  let results = (outs Index:$first, Index:$end);
  let assemblyFormat = "$steps attr-dict";
}

def Nvidia_TensorMapOp
    : Op<Nvidia_Dialect, "tensor_map", [SameVariadicOperandSize]> {
  let summary = "Makes, on the host, the TMA descriptor of a row-major matrix";
  let description = [{
    With `count`, it has a third axis, over a `qtile.stack`. With `last`, its
    box has only as many rows as the matrix's last box has in bounds.
  }];
  let arguments = (ins
    Tile_Pointer:$data, I64:$stride, Index:$rows, Index:$columns,
    Optional<Index>:$count, Optional<I64>:$every,
    Tile_Positive:$element_bytes, DenseI64ArrayAttr:$box, I64Attr:$swizzle,
    UnitAttr:$last);
  let results = (outs Tile_Pointer:$result);
  let assemblyFormat = [{
    $data `[` $rows `,` $columns `]` `stride` $stride
    (`times` $count^ `every` $every)? attr-dict
  }];
  let hasVerifier = 1;
}

#endif // QGEMM_NVIDIA_TD
