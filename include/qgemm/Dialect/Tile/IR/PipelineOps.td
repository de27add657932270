// A multi-stage pipeline between copies and their consumers. The producer
// acquires, fills and commits the stages in turn, and the consumer waits for,
// reads and releases them in the same order. One thread may be both.

def Tile_PipelineOp : Tile_Op<"pipeline", [HasParent<"KernelOp">]> {
  let summary = "Sets up a pipeline whose stages are all empty";
  let arguments = (ins Tile_Positive:$stages);
  let results = (outs Tile_PipelineType:$result);
  let assemblyFormat = "$stages attr-dict";
}

class Tile_PipelineAction<string mnemonic, string what, dag outputs = (outs)>
    : Tile_Op<mnemonic, [Tile_OfPipeline]> {
  let summary = what;
  let arguments = (ins Tile_PipelineType:$pipeline);
  let results = outputs;
  let assemblyFormat = "$pipeline attr-dict";
}

def Tile_ProducerAcquireOp : Tile_PipelineAction<"producer_acquire",
    "Waits until the producer's next stage is empty", (outs Index:$stage)>;

def Tile_ProducerCommitOp : Tile_PipelineAction<"producer_commit",
    "Marks the acquired stage full once its copies have completed"> {
  let description = [{
    Once the copies are lowered, the attributes say what completes the stage:
    bytes of bulk copies, each thread's asynchronous copies, and each thread's
    ordinary stores. `skipped` counts those of the bytes that are out of
    bounds, and so are not copied. With `multicast`, some come from the cluster's
    other block.
  }];
  let assemblyFormat = "$pipeline (`less` $skipped^)? attr-dict";
  let arguments = (ins Tile_PipelineType:$pipeline, Optional<Index>:$skipped,
                       Tile_OptionalCount:$bulk_bytes, UnitAttr:$async_copies,
                       UnitAttr:$stores, UnitAttr:$multicast);
  let hasVerifier = 1;
}

def Tile_ConsumerWaitOp : Tile_PipelineAction<"consumer_wait",
    "Waits until the consumer's next stage is full", (outs Index:$stage)>;

def Tile_ConsumerReleaseOp : Tile_PipelineAction<"consumer_release",
    "Marks the consumer's oldest stage empty">;

def Tile_WarpSpecializeOp : Tile_Op<"warp_specialize",
    [NoTerminator, SingleBlock, NoRegionArguments, HasParent<"KernelOp">]> {
  let summary = "Runs each region, or role, on its own warps";
  let description = [{
    The roles take the block's warps in order: role `i` has `warps[i]` of them.
    With `registers`, the block's registers are reallocated so that each thread
    of role `i` has `registers[i]`.

    ```mlir
    qtile.warp_specialize warps [8, 4] registers [232, 40] { ... }, { ... }
    ```
  }];
  let arguments = (ins DenseI64ArrayAttr:$warps,
                       OptionalAttr<DenseI64ArrayAttr>:$registers);
  let regions = (region VariadicRegion<SizedRegion<1>>:$roles);
  let assemblyFormat = "`warps` $warps (`registers` $registers^)? $roles attr-dict";
  let hasVerifier = 1;
}
