#ifndef QGEMM_DIALECT_TD
#define QGEMM_DIALECT_TD

include "mlir/IR/DialectBase.td"

def QGemm_Dialect : Dialect {
  let name = "qgemm";
  let cppNamespace = "::mlir::qgemm";
  let summary = "Block-scaled quantization and matrix multiplication";
  let description = [{
    The ops work on builtin tensors of rank 2 with builtin element types, and
    `grouped` on stacks of them too. Any size may be dynamic, and a rule on sizes
    that the verifier cannot decide is checked on every call. Each rule has a
    number, which its error message repeats.

    ### The operand clause

    Every op gives an operand's quantization parameters in the same syntax:

    ```
    %data : type [as signed|unsigned|ternary]
                 [high %bits : type]
                 [table [V0, V1, ...]]
                 [zero N | zero %zeros : type per RxC]
                 [scale %scales : type [as unsigned] per RxC]...
                 [min %minimums : type [as unsigned] per RxC]...
                 [origin [R, C]]
    ```

    It stands for these values, where `i` is a (row, column) pair:

    ```
    value[i] = (data[i] - zero[(i + origin) div zero_block])
               * product over levels of scale[(i + origin) div block]
               + product over levels of min[(i + origin) div block]
    ```

    A `*` in a block shape means the whole axis. Blocks at the edges may be
    partial. The origin is for a shard that starts inside a block. The scales
    are multiplied together first, from left to right, in f32, and so are the
    minimums. Without `min`, nothing is added.

    `high` has more bits for each code, which go above the data's. That gives
    codes of 3, 5 and 6 bits at their own size. With a `table`, `data[i]` stands
    for the entry that its bits number.

    Integers are signless, so `as` says how to read them. The default is
    `signed`. The `ternary` codes 1, 2 and 3 mean -1, 0 and +1, and 0 reads as
    -1. A tensor of zero points is signed or unsigned like its data.

    - (Q1) Data is `i2`, `i4`, `i8`, `f4E2M1FN`, `f6E2M3FN`, `f6E3M2FN`,
      `f8E4M3FN`, `f8E5M2`, `f8E4M3FNUZ`, `f8E5M2FNUZ`, `f16`, `bf16` or `f32`.
    - (Q2) `as unsigned` needs integer data, and `as ternary` needs `i2`.
    - (Q3) A zero point needs signed or unsigned integer data. A constant one is
      within -255..255, and a tensor of them is `i2`, `i4` or `i8`.
    - (Q4) Scales and minimums are `f32`, `f16`, `bf16`, `f8E4M3FN`,
      `f8E8M0FNU`, `i4` or `i8`. Only integers can be `as unsigned`.
    - (Q5) A tensor of scales, minimums or zero points has
      `ceil((size + origin) / block)` entries along an axis, or 1 where the
      block is `*`. High bits have the data's shape.
    - (Q6) High bits are `i1` or `i2`. They need `as unsigned` data of `i2` or
      `i4` that is wider than they are, and no origin.
    - (Q7) A table needs `i2` or `i4` data with no `as`, high bits or zero
      point. It has one finite number for each code.
    - (Q8) Minimums need integer data.

    ### Epilogues

    Elementwise work is written with upstream's ops, on tensors of rank 0 to 2
    that hold `f32`, `bf16`, `f16` or `i1`:

    - `arith`: `constant`, `addf`, `subf`, `mulf`, `divf`, `negf`, `maximumf`,
      `minimumf`, `maxnumf`, `minnumf`, `cmpf`, `select`, `extf`, `truncf`, and
      `andi`, `ori` and `xori` on `i1`. `math`: `absf`, `sqrt`, `rsqrt`, `exp`,
      `log`, `tanh`, `erf`, `sin` and `cos`. Each rounds its result to its type.
    - Any `linalg` op that has one result and only parallel loops, with a body of
      those ops: `generic`, `map`, `broadcast`, `add` and the like. Its result
      is in loop order. An input's indices are loops, in order, or the constant
      0, which gives row, column and scalar operands.
    - `tensor.extract_slice` of a matrix that keeps every row, and takes columns
      with a constant offset, size and stride.
    - `tensor.concat` of float matrices along their columns, whose numbers are
      static. It ends a kernel, which stores its operands side by side.

    Arithmetic is exact to the bit, but for a `divf` with the `afn` flag, which
    is within 2^-21 of its result if the divisor is under 2^126, and may be zero
    if not. `rsqrt` and `exp` are within 2^-16 of their result, plus 2^-126.
    `log`, `tanh` and `erf` are within 2^-19 of the larger of their result and 1.
    `sin` and `cos` of `x` are within `2^-20 + 2^-50 |x|` of their result.

    ### Row reductions

    A `linalg.generic` may reduce each row of an `f32` matrix to a matrix of one
    column. Its maps are `(m, k) -> (m, k)` and `(m, k) -> (m, 0)`, its loops are
    parallel and reduction, and its body is one `addf` or `maximumf` of its two
    arguments. The order of a sum is the target's choice. It is within
    `(32 + K/16) 2^-24` times the sum of the magnitudes, and a zero may have
    either sign.

    If rows have a static length of at most 16384, a kernel holds them whole.
    Reductions, `top_k`, `hadamard`, `find_scale`, `quantize` and the elementwise
    work around them are then one pass over the data, with any number of results.

    ### Functions

    Sub-byte data crosses a function's boundary as `i8`, through `unpack` and
    `pack`. Indices are `i32`. The unit attribute `qgemm.constant` marks an argument
    that is the same in every call. Two more, on arguments and results, serve the tools:

    - `qgemm.name = "w"` is the tensor's name in files and in Python.
    - `qgemm.dims = ["M", "K/128"]` names the dynamic sizes, with `""` for a
      static one. An entry is `NAME`, `NAME/D`, `NAME*F` or `NAME/D*F`, and the
      division rounds up.
  }];
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral kNameAttr = "qgemm.name";
    static constexpr ::llvm::StringLiteral kDimsAttr = "qgemm.dims";
    static constexpr ::llvm::StringLiteral kScheduleAttr = "qgemm.schedule";
    static constexpr ::llvm::StringLiteral kBatchInvariantAttr = "qgemm.batch_invariant";
    static constexpr ::llvm::StringLiteral kInexactDecodeAttr = "qgemm.inexact_decode";
    static constexpr ::llvm::StringLiteral kF16SumsAttr = "qgemm.f16_sums";
    static constexpr ::llvm::StringLiteral kBoundedScalesAttr = "qgemm.bounded_scales";
    /// Internal: why the ops after a kernel's last one were not fused into it.
    static constexpr ::llvm::StringLiteral kNotFusedAttr = "qgemm.not_fused";

  private:
    void registerAttributes();

  public:
  }];
}

#endif // QGEMM_DIALECT_TD
