// A ring of buffers between copies and their users. A producer acquires, fills
// and commits the slots in turn, and a consumer waits for, reads and releases
// them in the same order. One thread may be both.

def Tile_RingOp : Tile_Op<"ring"> {
  let summary = "Sets up a ring whose slots are all free";
  let arguments = (ins I64Attr:$slots);
  let results = (outs Tile_RingType:$result);
  let assemblyFormat = "$slots attr-dict";
}

class Tile_RingAction<string mnemonic, string what, dag outputs = (outs)>
    : Tile_Op<mnemonic> {
  let summary = what;
  let arguments = (ins Tile_RingType:$ring);
  let results = outputs;
  let assemblyFormat = "$ring attr-dict";
}

def Tile_AcquireOp : Tile_RingAction<"acquire",
    "Waits until the producer's next slot is free", (outs Index:$slot)>;
def Tile_WaitOp : Tile_RingAction<"wait",
    "Waits until the consumer's next slot is full", (outs Index:$slot)>;
def Tile_ReleaseOp : Tile_RingAction<"release", "Frees the consumer's slot">;
def Tile_BarrierOp : Tile_RingAction<"barrier",
    "The mbarrier that TMA copies into the acquired slot must signal",
    (outs LLVM_PointerInAddressSpace<3>:$barrier)>;

def Tile_CommitOp : Tile_RingAction<"commit",
    "Makes the acquired slot full once its copies have landed"> {
  let description = [{
    Once the copies are lowered, the attributes say what is to be waited for:
    bytes from TMA, each thread's `cp.async`, and each thread's own stores.
    `skipped` is how many of those bytes are out of bounds, and not copied.
  }];
  let assemblyFormat = "$ring (`less` $skipped^)? attr-dict";
  let arguments = (ins Tile_RingType:$ring, Optional<Index>:$skipped,
                       DefaultValuedOptionalAttr<I64Attr, "0">:$tma_bytes,
                       UnitAttr:$async_copies, UnitAttr:$stores);
}

def Tile_RolesOp : Tile_Op<"roles", [NoTerminator, SingleBlock,
                                     NoRegionArguments]> {
  let summary = "One more group of warps produces while the others consume";
  let regions = (region SizedRegion<1>:$producer, SizedRegion<1>:$consumer);
  let assemblyFormat = "`producer` $producer `consumer` $consumer attr-dict";
}
