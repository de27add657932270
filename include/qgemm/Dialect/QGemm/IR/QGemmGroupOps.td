// The ops that run a region on several problems in one launch.

def QGemm_Slices : Variadic<RankedTensorOf<[AnySignlessInteger, AnyFloat]>>;

class QGemm_RepeatedOp<string mnemonic, list<Trait> traits = []>
    : Op<QGemm_Dialect, mnemonic, !listconcat(traits, [RecursiveMemoryEffects,
        RecursivelySpeculatable, SingleBlockImplicitTerminator<"YieldOp">])> {
  let regions = (region SizedRegion<1>:$region);
  let hasRegionVerifier = 1;
}

def QGemm_GroupedOp : QGemm_RepeatedOp<"grouped", [AttrSizedOperandSegments,
                                                   AttrSizedResultSegments]> {
  let summary = "A region that runs once for each group of rows";
  let description = [{
    With `offsets`, the groups are *ragged*: group `g` is the rows from
    `ends[g - 1]`, or 0, up to `ends[g]`. With `counts` they are *masked*: each
    group has a matrix of its own, and is its first `counts[g]` rows. Both are
    read where the data is, so a GPU call does not wait for the host.

    | List | Ragged | Masked | The region sees |
    |---|---|---|---|
    | `rows` | `R x C` | `G x R x C` | `? x C`, the group's rows |
    | `columns` | `C x R` | `G x C x R` | `C x ?`, storage for `unpack` as `[c, r]` |
    | `experts` | `G x ...` | `G x ...` | Entry `g`, with one axis fewer |

    Values from outside are shared by the groups. The results are put together
    from what the region yields, as `rows` and `columns` are taken apart. The
    bits of a row that is in no group are zero. With `leave_rest` they are
    unspecified, and where the result is the function's they are not written.

    A compiled region must be *row-local*: each row of a result depends only on
    that row of `rows` and `columns`, on `experts` and on shared values. Then
    each of its kernels is one launch for all groups.

    - (G1) There are from 1 to 4096 groups, and each operand and result with an
      axis `G` has that many entries.
    - (G2) There is at least one operand in `rows` or `columns`, and one result.
      All of those agree on `R`, which is at most 2^30 over all groups.
    - (G3) Operands and results have the ranks above, at most 3, and elements of
      8 bits or more.
    - (G4) The region yields one slice of each result.
    - (G5) Offsets do not fall, and offsets and counts are from 0 to `R`. A CPU
      checks that. On a GPU others give unspecified results, but nothing outside
      the tensors is touched.

    ```mlir
    func.func @example(%a: tensor<?x64xf32>, %w: tensor<8x16x64xf32>,
                       %ends: tensor<8xi32>) -> tensor<?x16xf32> {
      %y = qgemm.grouped offsets(%ends : tensor<8xi32>)
          rows(%x = %a : tensor<?x64xf32>)
          experts(%e = %w : tensor<8x16x64xf32>)
          -> rows(tensor<?x16xf32>) {
        %c0 = arith.constant 0 : index
        %zero = arith.constant 0.0 : f32
        %m = tensor.dim %x, %c0 : tensor<?x64xf32>
        %c = tensor.splat %zero[%m] : tensor<?x16xf32>
        %d = qgemm.matmul lhs(%x : tensor<?x64xf32>) rhs(%e : tensor<16x64xf32>)
            into %c : tensor<?x16xf32>
        qgemm.yield %d : tensor<?x16xf32>
      }
      return %y : tensor<?x16xf32>
    }
    ```
  }];
  let arguments = (ins 1DTensorOf<[I32]>:$bounds, QGemm_Slices:$rows,
                       QGemm_Slices:$columns, QGemm_Slices:$experts,
                       UnitAttr:$masked, UnitAttr:$leave_rest);
  let results = (outs QGemm_Slices:$row_results, QGemm_Slices:$column_results);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    /// The operands that the region's arguments are slices of, in order.
    ::mlir::OperandRange getInputs() { return getOperands().drop_front(); }
    /// The axis of an input's or result's slice that has the group's size.
    /// Nothing for an expert.
    std::optional<unsigned> getInputAxis(unsigned number);
    unsigned getResultAxis(unsigned number) {
      return number < getRowResults().size() ? kRow : kColumn;
    }
  }];
}

def QGemm_BatchOp : QGemm_RepeatedOp<"batch"> {
  let summary = "A region that runs once for each of a list of problems";
  let description = [{
    The operands are those of the first problem, then those of the second, and
    so on. So are the results. Problems have their own sizes and memory, and
    share values from outside. Each kernel of the region is one launch for all
    of them. Neither this op nor `grouped` can be compiled inside one of them.

    - (B1) There are from 1 to 32 problems. Each has one operand for each of the
      region's arguments, and one result for each value that it yields.
    - (B2) An operand or result has the type that the region has for it, but
      either may leave a size dynamic.

    ```mlir
    func.func @example(%x: tensor<4x64xf32>, %y: tensor<9x32xf32>)
        -> (tensor<4x64xf32>, tensor<9x32xf32>) {
      %p, %q = qgemm.batch(%x, %y) : (tensor<4x64xf32>, tensor<9x32xf32>)
          -> (tensor<4x64xf32>, tensor<9x32xf32>) {
      ^bb0(%each: tensor<?x?xf32>):
        %t = math.tanh %each : tensor<?x?xf32>
        qgemm.yield %t : tensor<?x?xf32>
      }
      return %p, %q : tensor<4x64xf32>, tensor<9x32xf32>
    }
    ```
  }];
  let arguments = (ins QGemm_Slices:$inputs);
  let results = (outs QGemm_Slices:$results);
  let assemblyFormat = [{
    `(` $inputs `)` `:` functional-type($inputs, $results) $region attr-dict
  }];
  let extraClassDeclaration = [{
    unsigned getNumProblems() {
      return getNumOperands() / getBody()->getNumArguments();
    }
    ::mlir::OperandRange getInputsOf(unsigned problem) {
      unsigned count = getBody()->getNumArguments();
      return getInputs().slice(problem * count, count);
    }
    ::mlir::ResultRange getResultsOf(unsigned problem) {
      unsigned count = getNumResults() / getNumProblems();
      return getResults().slice(problem * count, count);
    }
  }];
}
