// Ops on fragments: the parts of tiles that one thread holds in registers.

def Tile_ReadOp : Tile_FragmentReadOp<Tile_Dialect, "read"> {
  let summary = "Loads a fragment, with zero bits where it is out of bounds";
}

def Tile_WriteOp : Tile_FragmentWriteOp<Tile_Dialect, "write"> {
  let summary = "Stores a fragment of whole bytes, and zeros in the view's padding";
}

def Tile_MmaBeginOp : Tile_Op<"mma_begin"> {
  let summary = "Starts an accumulation, from `initial` or else from zero";
  let arguments = (ins Tile_Instruction:$instruction, Optional<Tile_Flat>:$initial);
  let results = (outs AnyType:$result);
  let builders = [OpBuilder<(ins "::mlir::Type":$type, "Instruction":$instruction), [{
    build($_builder, $_state, type, instruction, nullptr);
  }]>];
  let assemblyFormat = [{
    `(` $instruction `)` (`from` `(` $initial^ `:` type($initial) `)`)? attr-dict
    `:` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_MmaOp : Tile_Op<"mma", [AllTypesMatch<["accumulator", "result"]>]> {
  let summary = "One multiply-accumulate instruction";
  let arguments = (ins Tile_Instruction:$instruction, AnyType:$lhs, AnyType:$rhs,
                       AnyType:$accumulator, Variadic<Tile_Flat>:$scales);
  let results = (outs AnyType:$result);
  let builders = [OpBuilder<(ins "Instruction":$instruction, "::mlir::Value":$lhs,
      "::mlir::Value":$rhs, "::mlir::Value":$accumulator), [{
    build($_builder, $_state, instruction, lhs, rhs, accumulator, ::mlir::ValueRange());
  }]>];
  let assemblyFormat = [{
    $instruction $lhs `,` $rhs `,` $accumulator
    (`scales` `(` $scales^ `:` type($scales) `)`)? attr-dict
    `:` type($lhs) `,` type($rhs) `->` type($accumulator)
  }];
  let hasVerifier = 1;
}

def Tile_MmaFinishOp : Tile_Op<"mma_finish"> {
  let summary = "Waits for an accumulation, and gives its result";
  let description = "`pending` later accumulations may still be in flight.";
  let arguments = (ins Tile_Instruction:$instruction, AnyType:$accumulator,
                       Tile_OptionalCount:$pending);
  let results = (outs Tile_Flat:$result);
  let assemblyFormat = [{
    $instruction $accumulator attr-dict `:` type($accumulator) `->` type($result)
  }];
  let hasVerifier = 1;
}
