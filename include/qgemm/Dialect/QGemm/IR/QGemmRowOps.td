// The ops that mix the columns of a row, or that move rows by their indices.

def QGemm_F32Matrix : 2DTensorOf<[F32]>;
def QGemm_IndexMatrix : 2DTensorOf<[I32]>;
def QGemm_IndexVector : 1DTensorOf<[I32]>;

def QGemm_HadamardOp : QGemm_Op<"hadamard", [AllTypesMatch<["input", "result"]>]> {
  let summary = "The Walsh-Hadamard transform of each block of columns";
  let description = [{
    Multiplies each block of `length` columns by Sylvester's matrix over
    `sqrt(length)`. Every target gives the same bits. For `d` = 1, 2, 4 and so
    on, columns `c` and `c + d`, where `c` lacks the bit `d`, become their sum
    and their difference. Last, each is multiplied by the f32 nearest to
    `1 / sqrt(length)`.

    - (H1) `length` is 16, 32, 64 or 128.
    - (H2) It divides the number of columns.

    ```mlir
    func.func @example(%x: tensor<?x256xf32>) -> tensor<?x256xf32> {
      %y = qgemm.hadamard %x per 32 : tensor<?x256xf32>
      return %y : tensor<?x256xf32>
    }
    ```
  }];
  let arguments = (ins QGemm_F32Matrix:$input, I64Attr:$length);
  let results = (outs QGemm_F32Matrix:$result);
  let assemblyFormat = "$input `per` $length attr-dict `:` type($input)";
}

def QGemm_TopKOp : QGemm_Op<"top_k", [OptionalTypesMatchWith<
    "the values have the keys' type", "keys", "values", "$_self">]> {
  let summary = "The columns of each row's largest keys, or the values there";
  let description = [{
    The result's columns go from the largest key down, and of equal keys the
    one further left comes first. NaN is above every number, and the two zeros
    are equal. Without `of` the result holds the numbers of those columns.

    - (T1) The keys have a static number of columns, at most 16384. The result
      has their rows, and from 1 to 64 columns, but no more than they have.
    - (T2) The result holds `f32` with `of`, and `i32` without.

    ```mlir
    func.func @example(%s: tensor<?x64xf32>) -> (tensor<?x4xi32>, tensor<?x4xf32>) {
      %where = qgemm.top_k %s : tensor<?x64xf32> -> tensor<?x4xi32>
      %best = qgemm.top_k %s of %s : tensor<?x64xf32> -> tensor<?x4xf32>
      return %where, %best : tensor<?x4xi32>, tensor<?x4xf32>
    }
    ```
  }];
  let arguments = (ins QGemm_F32Matrix:$keys, Optional<QGemm_F32Matrix>:$values);
  let results = (outs 2DTensorOf<[I32, F32]>:$result);
  let assemblyFormat = [{
    $keys (`of` $values^)? attr-dict `:` type($keys) `->` type($result)
  }];
}

def QGemm_RouteOp : QGemm_Op<"route"> {
  let summary = "A stable sort of a matrix's entries into groups";
  let description = [{
    Each entry of `ids` names a group, or is -1 for none. The entries are taken
    row by row, and sorted by their group with those in none at the end.

    | Result | Holds | For |
    |---|---|---|
    | `ends` | Where each group ends | The offsets of `grouped` |
    | `rows` | For each sorted position, the entry's row, or -1 | `gather` |
    | `places` | For each entry, its sorted position, or -1 | `gather_sum` |

    - (R1) `ends` has a static length, from 1 to 4096.
    - (R2) `ids` has a static number of columns, from 1 to 64, and at most 2^30
      entries. `places` has its shape, and `rows` its number of entries.
    - (R3) Each id is -1 or a group. A CPU checks that. A GPU takes any other
      for -1.

    ```mlir
    func.func @example(%ids: tensor<?x2xi32>)
        -> (tensor<8xi32>, tensor<?xi32>, tensor<?x2xi32>) {
      %ends, %rows, %places = qgemm.route %ids : tensor<?x2xi32>
          -> tensor<8xi32>, tensor<?xi32>, tensor<?x2xi32>
      return %ends, %rows, %places : tensor<8xi32>, tensor<?xi32>, tensor<?x2xi32>
    }
    ```
  }];
  let arguments = (ins QGemm_IndexMatrix:$ids);
  let results = (outs QGemm_IndexVector:$ends, QGemm_IndexVector:$rows,
                      QGemm_IndexMatrix:$places);
  let assemblyFormat = [{
    $ids attr-dict `:` type($ids) `->` type($ends) `,` type($rows) `,` type($places)
  }];
}

def QGemm_GatherOp : QGemm_Op<"gather", [AllElementTypesMatch<["source", "result"]>]> {
  let summary = "Rows of a matrix, by their indices";
  let description = [{
    Row `i` of the result is row `indices[i]` of the source. An index of -1
    gives zero bits.

    - (I1) The indices are a vector, or a matrix of one column. The result has
      a row for each, and the source's columns.
    - (I2) The elements have from 8 to 32 bits. Narrower ones are gathered as
      their storage.
    - (I3) Each index is -1 or a row of the source. A CPU checks that. A GPU
      takes any other for -1.

    ```mlir
    func.func @example(%x: tensor<100x64xbf16>, %i: tensor<?xi32>)
        -> tensor<?x64xbf16> {
      %y = qgemm.gather %x[%i] : tensor<100x64xbf16>, tensor<?xi32>
          -> tensor<?x64xbf16>
      return %y : tensor<?x64xbf16>
    }
    ```
  }];
  let arguments = (ins QGemm_Matrix:$source, TensorRankOf<[I32], [1, 2]>:$indices);
  let results = (outs QGemm_Matrix:$result);
  let assemblyFormat = [{
    $source `[` $indices `]` attr-dict `:` type($source) `,` type($indices) `->` type($result)
  }];
}

def QGemm_GatherSumOp : QGemm_Op<"gather_sum"> {
  let summary = "Weighted sums of rows of a matrix";
  let description = [{
    ```
    result[t, c] = sum over j of weights[t, j] * source[indices[t, j], c]
    ```

    The sum starts from zero and goes in the order of `j`. Each product and each
    sum is rounded to f32, so every target gives the same bits. An index of -1
    adds nothing, whatever its weight is. With the `places` of `route`, this
    scatters the rows of groups back to where they came from.

    - (S1) The indices have a static number of columns, from 1 to 64, and the
      weights have their shape.
    - (S2) The result has the indices' rows and the source's columns.
    - (S3) Rule (I3) of `gather` holds.

    ```mlir
    func.func @example(%x: tensor<100x64xbf16>, %i: tensor<9x2xi32>,
                       %w: tensor<9x2xf32>) -> tensor<9x64xf32> {
      %y = qgemm.gather_sum %x[%i] weights %w
          : tensor<100x64xbf16>, tensor<9x2xi32>, tensor<9x2xf32> -> tensor<9x64xf32>
      return %y : tensor<9x64xf32>
    }
    ```
  }];
  let arguments = (ins QGemm_WideMatrix:$source, QGemm_IndexMatrix:$indices,
                       QGemm_WideMatrix:$weights);
  let results = (outs QGemm_F32Matrix:$result);
  let assemblyFormat = [{
    $source `[` $indices `]` `weights` $weights attr-dict
    `:` type($source) `,` type($indices) `,` type($weights) `->` type($result)
  }];
}
