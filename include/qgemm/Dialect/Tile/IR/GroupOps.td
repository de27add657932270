// What `qgemm.grouped` and `qgemm.batch` become.

def Tile_GroupsOp : Tile_Op<"groups", [Pure]> {
  let summary = "How `rows` rows fall into `count` groups";
  let description = [{
    `bounds` holds the offsets or the counts. It is a tensor until kernels are
    formed, and then a pointer. `what` names it in an error.
  }];
  let arguments = (ins StrAttr:$what, AnyType:$bounds, Index:$count, Index:$rows,
                       UnitAttr:$masked);
  let results = (outs Tile_GroupsType:$result);
  let assemblyFormat = [{
    (`masked` $masked^)? $what $bounds `[` $count `]` `of` $rows attr-dict
    `:` type($bounds)
  }];
  let hasVerifier = 1;
}

// Between these markers a region works on all rows at once, and on one expert.

def Tile_GroupEnterOp : Tile_Op<"group_enter", [Pure, Tile_OfGroups]> {
  let summary = "An operand of an inlined grouped region";
  let description = "A result with one axis fewer is the current group's entry.";
  let arguments = (ins Tile_GroupsType:$groups, AnyRankedTensor:$input);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$input `in` $groups attr-dict `:` type($input) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_GroupExitOp : Tile_Op<"group_exit", [Pure, Tile_OfGroups]> {
  let summary = "A result of an inlined grouped region";
  let description = [{
    A result with one axis more has an entry for each group. With `clears`, the
    rows that are in no group are zeroed, or with `columns` the columns.
  }];
  let arguments = (ins Tile_GroupsType:$groups, AnyRankedTensor:$input,
                       UnitAttr:$columns, UnitAttr:$clears);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = Tile_GroupEnterOp.assemblyFormat;
  let hasVerifier = 1;
}

def Tile_StackOp : Tile_Op<"stack", [Pure]> {
  let summary = "A pointer to `count` matrices, one for each group";
  let description = "The matrices start `every` bytes apart.";
  let arguments = (ins Tile_Pointer:$data, Index:$count, I64:$every);
  let results = (outs Tile_Pointer:$result);
  let assemblyFormat = "$data `[` $count `]` `every` $every attr-dict";
  let hasVerifier = 1;
}

def Tile_StackSliceOp : Tile_Op<"stack_slice",
    [Pure, Tile_DefinedBy<"stack", "StackOp", "stack">]> {
  let summary = "A pointer to one group's matrix";
  let arguments = (ins Tile_Pointer:$stack, Index:$group);
  let results = (outs Tile_Pointer:$result);
  let assemblyFormat = "$stack `[` $group `]` attr-dict";
}

// The tile loop of a grouped kernel runs over padded rows: each group's rows in
// turn, rounded up to a whole number of tiles.

def Tile_PaddedRowsOp : Tile_Op<"padded_rows", [Pure, Tile_OfGroups]> {
  let summary = "The number of padded rows, or the host's `bound` if that is less";
  let arguments = (ins Tile_GroupsType:$groups, Tile_Positive:$tile, Index:$bound);
  let results = (outs Index:$result);
  let assemblyFormat = "$groups `per` $tile `at_most` $bound attr-dict";
}

def Tile_FindGroupOp : Tile_Op<"find_group", [Pure, Tile_OfGroups, Tile_InKernel]> {
  let summary = "A padded row's group, its real row, and where the group ends";
  let description = "On a GPU, all lanes of a warp must ask for the same row.";
  let arguments = (ins Tile_GroupsType:$groups, Tile_Positive:$tile, Index:$padded_row);
  let results = (outs Index:$group, Index:$row, Index:$end);
  let assemblyFormat = "$padded_row `in` $groups `per` $tile attr-dict";
}

def Tile_ZeroUngroupedOp : Tile_Op<"zero_ungrouped",
    [Tile_Writes, HasParent<"KernelOp">, Tile_OfGroups, Tile_OfView]> {
  let summary = "Zeroes the rows, or the columns, of storage that are in no group";
  let arguments = (ins Tile_GroupsType:$groups, Tile_ViewType:$view,
                       UnitAttr:$columns);
  let assemblyFormat = [{
    (`columns` $columns^)? $view `outside` $groups attr-dict `:` type($view)
  }];
  let hasVerifier = 1;
}

// A batch's region is compiled once, for whichever problem is current.

def Tile_BatchSelectOp : Tile_Op<"batch_select", [Pure]> {
  let summary = "Of one input for each problem, the current problem's";
  let arguments = (ins Variadic<AnyType>:$inputs);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$inputs attr-dict `:` type($inputs) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_BatchExtractOp : Tile_Op<"batch_extract", [Pure]> {
  let summary = "The value of the input in the given problem";
  let arguments = (ins AnyType:$input, Tile_Count:$problem);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$input `[` $problem `]` attr-dict `:` type($input) `->` type($result)";
  let hasVerifier = 1;
}
