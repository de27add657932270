// The call, its memory and its kernels. `%call` points at a QGemmCall.

defvar Tile_Rank = ConfinedAttr<DefaultValuedOptionalAttr<I64Attr, "2">,
                                [IntNonNegative, IntMaxValue<3>]>;

def Tile_OnHost : PredOpTrait<"it is outside every qtile.kernel",
    CPred<"!$_op.getParentOfType<::mlir::qgemm::tile::KernelOp>()">>;

def Tile_ArgumentOp : Tile_Op<"argument", [Tile_Reads, Tile_OnHost]> {
  let summary = "One of the call's tensors. Its row stride counts elements";
  let description = "Here and below, a vector is one row and a scalar is 1x1.";
  let arguments = (ins Tile_Pointer:$call, Tile_Count:$number, Tile_Rank:$rank);
  let results = (outs Tile_Pointer:$data, Index:$rows, Index:$columns,
                      I64:$stride);
  let assemblyFormat = "$call `[` $number `]` attr-dict";
}

def Tile_StackArgumentOp : Tile_Op<"stack_argument", [Tile_Reads, Tile_OnHost]> {
  let summary = "The size and stride of the first axis of a tensor of rank 3";
  let arguments = (ins Tile_Pointer:$call, Tile_Count:$number);
  let results = (outs Index:$count, I64:$stride);
  let assemblyFormat = "$call `[` $number `]` attr-dict";
}

def Tile_StreamOp : Tile_Op<"stream", [Tile_Reads, Tile_OnHost]> {
  let summary = "The call's GPU stream";
  let arguments = (ins Tile_Pointer:$call);
  let results = (outs Tile_Pointer:$result);
  let assemblyFormat = "$call attr-dict";
}

def Tile_RequireOp : Tile_Op<"require", [Tile_OnHost]> {
  let summary = "Fails the call unless a size is from `least` to `most`";
  let arguments = (ins StrAttr:$what, Index:$found, Index:$least, Index:$most);
  let assemblyFormat = "$what $found `in` `[` $least `,` $most `]` attr-dict";
}

def Tile_ExitOp : Tile_Op<"exit", [Tile_OnHost]> {
  let summary = "Returns from the function, out of structured control flow";
  let arguments = (ins I32:$status);
  let assemblyFormat = "$status attr-dict";
  let hasVerifier = 1;
}

def Tile_ResultShapeOp : Tile_Op<"result_shape", [Tile_OnHost]> {
  let summary = "Reports a result's shape to a query, and changes nothing else";
  let arguments = (ins Tile_Pointer:$call, Tile_Count:$number, Index:$rows,
                       Index:$columns, Optional<Index>:$count, Tile_Rank:$rank);
  let assemblyFormat = [{
    $call `[` $number `]` `=` $rows `,` $columns (`times` $count^)? attr-dict
  }];
  let hasVerifier = 1;
}

def Tile_WorkspaceOp : Tile_Op<"workspace", [Tile_OnHost]> {
  let summary = "The call's scratch memory. A query ends here";
  let arguments = (ins Tile_Pointer:$call, Index:$bytes);
  let results = (outs Tile_Pointer:$data);
  let assemblyFormat = "$call `,` $bytes attr-dict";
}

def Tile_ViewOp : Tile_Op<"view", [Pure]> {
  let summary = "A matrix in memory";
  let description = [{
    `stride` is the bytes between rows of storage. A `scratch` view is aligned,
    and has room for any tile that is moved in or out: its sizes only say how
    much of it holds useful data.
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
  let hasVerifier = 1;
}

def Tile_IndirectOp : Tile_Op<"indirect", [Pure]> {
  let summary = "A pointer to a matrix whose rows are read through indices";
  let description = [{
    In a view of it, row `i` is the matrix's row `indices[i]`, or has zero bits
    unless that is one of its `rows` rows. The indices are i32, and `every`
    bytes apart.
  }];
  let arguments = (ins Tile_Pointer:$data, Index:$rows, Tile_Pointer:$indices,
                       I64:$every);
  let results = (outs Tile_Pointer:$result);
  let assemblyFormat = "$data `[` $rows `]` `through` $indices `every` $every attr-dict";
}

def Tile_KernelOp : Tile_Op<"kernel", [NoTerminator, SingleBlock,
                                       NoRegionArguments, AutomaticAllocationScope,
                                       AttrSizedOperandSegments, Tile_OnHost]> {
  let summary = "One launch on a GPU, or one parallel job on a CPU";
  let description = [{
    After `qtile-rasterize-tiles`, `tasks` is the number of its tiles, and each
    CPU thread or GPU block runs the body on the share that `qtile.task_range`
    gives it. `nanoseconds` estimates its time on one CPU thread. With `groups`
    it computes only their rows, and `tasks` may be only an upper bound.
    `warps` is the size of a block once warp specialization has been lowered.
  }];
  let arguments = (ins Optional<Index>:$tasks, Optional<Index>:$nanoseconds,
                       Optional<Tile_GroupsType>:$groups,
                       OptionalAttr<Tile_ScheduleAttr>:$schedule,
                       OptionalAttr<Tile_Positive>:$warps,
                       OptionalAttr<DictionaryAttr>:$report);
  let regions = (region SizedRegion<1>:$region);
  let builders = [OpBuilder<(ins)>];
  let assemblyFormat = [{
    (`tasks` $tasks^)? (`nanoseconds` $nanoseconds^)? (`over` $groups^)?
    attr-dict-with-keyword $region
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// Adds an entry for `--explain`.
    void addToReport(::llvm::StringRef key, ::mlir::Attribute value);
    void addToReport(::llvm::StringRef key, const ::llvm::Twine &value);
  }];
}

def Tile_TaskRangeOp : Tile_Op<"task_range", [Pure, Tile_InKernel]> {
  let summary = "The tasks of this thread or block, as the bounds of a loop";
  let results = (outs Index:$first, Index:$end, Index:$step);
  let assemblyFormat = "attr-dict";
}

def Tile_AllocOp : Tile_Op<"alloc", [HasParent<"KernelOp">]> {
  let summary = "A thread's own memory or, in address space 3, shared memory";
  let arguments = (ins Tile_Count:$bytes, Tile_Positive:$alignment);
  let results = (outs Res<LLVM_AnyPointer, "", [MemAlloc]>:$result);
  let assemblyFormat = "$bytes `align` $alignment attr-dict `:` type($result)";
  let hasVerifier = 1;
}
