// The call, its memory and its kernels. `%call` points at a QGemmCall.

defvar Tile_Rank = DefaultValuedOptionalAttr<I64Attr, "2">;

def Tile_ArgumentOp : Tile_Op<"argument", [Tile_Reads]> {
  let summary = "One of the call's tensors. Its row stride counts elements";
  let description = "Here and below, a vector is one row and a scalar is 1x1.";
  let arguments = (ins Tile_Pointer:$call, I64Attr:$number, Tile_Rank:$rank);
  let results = (outs Tile_Pointer:$data, Index:$rows, Index:$columns,
                      I64:$stride);
  let assemblyFormat = "$call `[` $number `]` attr-dict";
}

def Tile_StackArgumentOp : Tile_Op<"stack_argument", [Tile_Reads]> {
  let summary = "The first axis of a tensor of rank 3";
  let arguments = (ins Tile_Pointer:$call, I64Attr:$number);
  let results = (outs Index:$count, I64:$stride);
  let assemblyFormat = "$call `[` $number `]` attr-dict";
}

def Tile_StreamOp : Tile_Op<"stream", [Tile_Reads]> {
  let summary = "The call's CUDA stream";
  let arguments = (ins Tile_Pointer:$call);
  let results = (outs Tile_Pointer:$result);
  let assemblyFormat = "$call attr-dict";
}

def Tile_RequireOp : Tile_Op<"require"> {
  let summary = "Fails the call unless a size is from `least` to `most`";
  let arguments = (ins StrAttr:$what, Index:$found, Index:$least, Index:$most);
  let assemblyFormat = "$what $found `in` `[` $least `,` $most `]` attr-dict";
}

def Tile_ExitOp : Tile_Op<"exit"> {
  let summary = "Returns from the function, out of structured control flow";
  let arguments = (ins I32:$status);
  let assemblyFormat = "$status attr-dict";
}

def Tile_ResultShapeOp : Tile_Op<"result_shape"> {
  let summary = "Reports a result's shape to a query, and changes nothing else";
  let arguments = (ins Tile_Pointer:$call, I64Attr:$number, Index:$rows,
                       Index:$columns, Optional<Index>:$count, Tile_Rank:$rank);
  let assemblyFormat = [{
    $call `[` $number `]` `=` $rows `,` $columns (`times` $count^)? attr-dict
  }];
}

def Tile_WorkspaceOp : Tile_Op<"workspace"> {
  let summary = "The call's scratch memory. A query ends here";
  let arguments = (ins Tile_Pointer:$call, Index:$bytes);
  let results = (outs Tile_Pointer:$data);
  let assemblyFormat = "$call `,` $bytes attr-dict";
}

def Tile_ViewOp : Tile_Op<"view", [Pure]> {
  let summary = "Memory seen as a matrix";
  let description = [{
    `stride` is the bytes between rows of storage. A `scratch` view is aligned,
    and has room for any tile that is moved in or out: its sizes only say how
    much of it matters.
  }];
  let arguments = (ins
    LLVM_AnyPointer:$data, I64:$stride, Index:$rows, Index:$columns,
    OptionalAttr<QGemm_LayoutAttr>:$order,
    DefaultValuedOptionalAttr<I64Attr, "0">:$swizzle, UnitAttr:$scratch);
  let results = (outs Tile_ViewType:$result);
  let builders = [OpBuilder<(ins
    "::mlir::Type":$element, "::mlir::Value":$data, "::mlir::Value":$stride,
    "Position":$sizes, "const Layout &":$layout)>];
  let assemblyFormat = [{
    $data `[` $rows `,` $columns `]` `stride` $stride attr-dict
    `:` type($data) `->` qualified(type($result))
  }];
  let extraClassDeclaration = [{
    Position getSizes() { return {getRows(), getColumns()}; }
    Layout getLayout();
    ::mlir::Type getElementType() { return getType().getElementType(); }
    unsigned getBits() { return getElementBits(getElementType()); }
  }];
}

def Tile_KernelOp : Tile_Op<"kernel", [NoTerminator, SingleBlock,
                                       NoRegionArguments, AutomaticAllocationScope, AttrSizedOperandSegments]> {
  let summary = "One launch on a GPU, or one parallel job on a CPU";
  let description = [{
    Once its tiles are ordered, `tasks` is their number, and each thread or
    block runs the body on the share that `qtile.task_range` gives it.
    `nanoseconds` is a guess at its time on one CPU thread. With `groups` it
    computes only their rows, and `tasks` may be only a bound.
  }];
  let arguments = (ins Optional<Index>:$tasks, Optional<Index>:$nanoseconds,
                       Optional<Tile_GroupsType>:$groups,
                       OptionalAttr<StrAttr>:$schedule,
                       OptionalAttr<DictionaryAttr>:$report);
  let regions = (region SizedRegion<1>:$region);
  let builders = [OpBuilder<(ins)>];
  let assemblyFormat = [{
    (`tasks` $tasks^)? (`nanoseconds` $nanoseconds^)? (`over` $groups^)?
    attr-dict-with-keyword $region
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The parsed `schedule`.
    Schedule getPlan();
    /// Adds an entry for `--explain`.
    void addToReport(::llvm::StringRef key, ::mlir::Attribute value);
    void addToReport(::llvm::StringRef key, const ::llvm::Twine &value);
  }];
}

def Tile_TaskRangeOp : Tile_Op<"task_range", [Pure]> {
  let summary = "The tasks of this thread or block, as the bounds of a loop";
  let results = (outs Index:$first, Index:$end, Index:$step);
  let assemblyFormat = "attr-dict";
}

def Tile_AllocOp : Tile_Op<"alloc"> {
  let summary = "Memory of one thread or, in address space 3, of one block";
  let arguments = (ins I64Attr:$bytes, I64Attr:$alignment);
  let results = (outs Res<LLVM_AnyPointer, "", [MemAlloc]>:$result);
  let assemblyFormat = "$bytes `align` $alignment attr-dict `:` type($result)";
}

def Tile_TensorMapOp : Tile_Op<"tensor_map", [SameVariadicOperandSize]> {
  let summary = "Makes, on the host, the TMA descriptor of a row-major matrix";
  let description = [{
    With `count`, it has a third axis, over a `qtile.stack`. With `last`, its
    box has only the rows that the last box has in bounds.
  }];
  let arguments = (ins
    Tile_Pointer:$data, I64:$stride, Index:$rows, Index:$columns,
    Optional<Index>:$count, Optional<I64>:$every,
    I64Attr:$element_bytes, DenseI64ArrayAttr:$box, I64Attr:$swizzle,
    UnitAttr:$last);
  let results = (outs Tile_Pointer:$result);
  let assemblyFormat = [{
    $data `[` $rows `,` $columns `]` `stride` $stride
    (`times` $count^ `every` $every)? attr-dict
  }];
}
