// Lowers the ops on tensor memory.
//
//   qnvidia.tensor_memory   tcgen05.alloc, and tcgen05.dealloc at the end
//   qnvidia.tcgen05_dot     tcgen05.cp for block scales, and tcgen05.mma
//   qnvidia.tcgen05_ld      tcgen05.ld, and the wait for it
//
// An mbarrier orders these between threads only with a `tcgen05.fence` on each
// side, or a `tcgen05.commit` on the first. So each op brings its own fences.

#include "../IR/TensorCores.h"
#include "../Schedule/TensorMemory.h"
#include "Barriers.h"
#include "MatrixDescriptor.h"
#include "Passes.h"
#include "Threads.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "qgemm/Dialect/Tile/Transforms/AddressGenerator.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile::nvidia {
#define GEN_PASS_DEF_LOWERTCGEN05
#include "Passes.h.inc"

namespace {

void fenceBeforeSync(Emitter &b) {
  b.make<NVVM::Tcgen05FenceOp>(NVVM::Tcgen05FenceKind::BEFORE_THREAD_SYNC);
}

void fenceAfterSync(Emitter &b) {
  b.make<NVVM::Tcgen05FenceOp>(NVVM::Tcgen05FenceKind::AFTER_THREAD_SYNC);
}

void synchronizeBlock(Emitter &b) {
  fenceBeforeSync(b);
  b.make<NVVM::Barrier0Op>();
  fenceAfterSync(b);
}

/// An address has its lane in the upper half, and its column in the lower.
Value getAddress(Emitter &b, Value memory, Position at) {
  Type i32 = b.getI32Type();
  return b.add(
      b.make<LLVM::PtrToIntOp>(i32, memory),
      b.add(b.shl(b.zext(at[kRow], i32), 16), b.zext(at[kColumn], i32)));
}

Value toPointer(Emitter &b, Value address) {
  return b.make<LLVM::IntToPtrOp>(
      b.getType<LLVM::LLVMPointerType>(kTensorMemory), address);
}

/// A load's position, moved by `offset`.
ViewPosition locate(Emitter &b, Value load, Point offset) {
  ViewPosition place = load.getDefiningOp<LoadOp>().getPosition();
  for (unsigned axis : {kRow, kColumn})
    place.position[axis] = b.add(place.position[axis], offset[axis]);
  return place;
}

class DotLowering {
public:
  explicit DotLowering(Tcgen05DotOp op)
      : b(op), op(op), info(op.getInstruction().getInfo()),
        threads(Threads::around(op)), depth(getShape(op.getLhs())[kColumn]) {}

  LogicalResult run() {
    listScaleChunks();
    if (info.scaleBlock == 16)
      for (const ScaleChunk &chunk : chunks)
        dropNegativeScales(chunk);
    // What cp.async writes has landed only now.
    if (info.scaleBlock || getSchedule(op).copy == CopyMethod::Async)
      fenceAsyncProxy(b);
    if (info.scaleBlock == 16)
      b.make<NVVM::SyncWarpOp>(b.i32(-1));
    fenceAfterSync(b);
    threads.elect(b, [&] {
      // The tensor core runs these in order, so one step's columns are enough.
      for (const ScaleChunk &chunk : chunks)
        b.make<NVVM::Tcgen05CpOp>(
            NVVM::Tcgen05CpShape::SHAPE_32x128b, NVVM::CTAGroupKind::CTA_1,
            NVVM::Tcgen05CpMulticast::WARPX4, nullptr,
            toPointer(b, getColumn(b.index(chunk.column))),
            describe(chunk.source));
      multiply();
    });
    if (hasFailed)
      return op.emitOpError("needs operands that start on a 16-byte chunk");
    op.erase();
    return success();
  }

private:
  struct ScaleChunk {
    ViewPosition source;
    int64_t rows, column;
  };

  /// For each four blocks of K, those of lhs and then those of rhs.
  void listScaleChunks() {
    if (!info.scaleBlock)
      return;
    auto column = static_cast<int64_t>(op.getScaleColumn());
    for (int64_t block = 0; block < depth / info.scaleBlock;
         block += kScaleChunkBlocks) {
      for (auto [data, scales] :
           llvm::zip(std::array<Value, 2>{op.getLhs(), op.getRhs()},
                     op.getScales())) {
        scaleColumns.push_back(column);
        for (int64_t row = 0; row < getShape(data)[kRow];
             row += kScaleChunkRows, column += kScaleChunkColumns)
          chunks.push_back({locate(b, scales, {row, block}),
                            getShape(data)[kRow] - row, column});
      }
    }
  }

  /// Each lane checks a word of every 32nd row. Quantizers write no such
  /// scales, so the branch is hardly ever taken.
  void dropNegativeScales(const ScaleChunk &chunk) {
    Value address =
        b.advance(AddressGenerator(b, chunk.source).find({0, 0}).first,
                  b.mul(threads.lane, Swizzle::kChunkBytes));
    Value words = b.make<LLVM::LoadOp>(VectorType::get(4, b.getI32Type()),
                                       address, Swizzle::kChunkBytes);
    Value any = b.i32(0);
    int64_t rows = chunk.rows;
    for (Value word : getElements(b, words)) {
      if (rows > 0)
        any = b.bitOr(rows < kWarpSize
                          ? b.select(b.lt(threads.lane, rows), word, 0)
                          : word,
                      any);
      rows -= kWarpSize;
    }
    b.when(b.gt(b.bitAnd(b.shr(any, 7), 0x01010101), 0), [&] {
      b.make<LLVM::StoreOp>(replaceNegativeScales(b, words), address,
                            Swizzle::kChunkBytes);
    });
  }

  Value describe(const ViewPosition &place) {
    constexpr int64_t kVersion = int64_t{1} << 46;
    Value descriptor = emitMatrixDescriptor(b, place);
    hasFailed |= !descriptor;
    return descriptor ? b.add(descriptor, kVersion) : b.i64(0);
  }

  Value getColumn(Value column) {
    return getAddress(b, op.getMemory(), {b.index(0), column});
  }

  void multiply() {
    Value accumulator =
        fromElements(b, {getColumn(op.getColumn()),
                         b.zext(op.getAccumulates(), b.getI32Type())});
    for (int64_t k = 0; k < depth; k += info.k) {
      SmallVector<Value> scales;
      for (size_t side : llvm::seq(op.getScales().size())) {
        int64_t block = k / info.scaleBlock;
        int64_t column = scaleColumns[block / kScaleChunkBlocks * 2 + side];
        scales.push_back(fromElements(
            b, {getColumn(b.index(column)), b.i32(block % kScaleChunkBlocks)}));
      }
      accumulator = op.getInstruction().emitStep(
          b, {.lhs = describe(locate(b, op.getLhs(), {0, k})),
              .rhs = describe(locate(b, op.getRhs(), {0, k})),
              .accumulator = accumulator,
              .scales = scales});
    }
  }

  Emitter b;
  Tcgen05DotOp op;
  InstructionInfo info;
  Threads threads;
  int64_t depth;
  SmallVector<ScaleChunk> chunks;
  /// Where each side's chunks start, for each four blocks of K.
  SmallVector<int64_t> scaleColumns;
  bool hasFailed = false;
};

void lower(Emitter &b, Tcgen05LdOp op) {
  // A lane gets 4 registers of each 8 columns, of which one instruction takes a
  // power of two.
  constexpr int64_t kPerRepeat = 4, kColumnsPerRepeat = 8, kMostRepeats = 16;
  ViewPosition place = op.getPosition();
  Value first = getAddress(b, place.view.getData(), place.position);
  fenceAfterSync(b);
  SmallVector<Value> words;
  for (int64_t done = 0, all = getLength(op) / kPerRepeat; done < all;) {
    int64_t count =
        std::min<int64_t>(llvm::bit_floor<uint64_t>(all - done), kMostRepeats);
    Value part = b.make<NVVM::Tcgen05LdOp>(
        VectorType::get(count * kPerRepeat, b.getI32Type()), /*pack=*/false,
        NVVM::Tcgen05LdStShape::SHAPE_16X256B,
        toPointer(b, b.add(first, done * kColumnsPerRepeat)), Value());
    llvm::append_range(words, getElements(b, part));
    done += count;
  }
  b.make<NVVM::Tcgen05WaitOp>(NVVM::Tcgen05WaitKind::LOAD);
  fenceBeforeSync(b);
  // LLVM takes the registers to be ready before the wait.
  replaceOp(op, b.bitcast(pin(b, fromElements(b, words)),
                          place.view.getElementType()));
}

void lower(Emitter &b, TensorMemoryOp op) {
  Value slot = allocateInKernel(b, kSharedMemory, kTensorMemoryAddressBytes,
                                kTensorMemoryAddressBytes);
  Value columns = b.i32(static_cast<int64_t>(op.getColumns()));
  b.when(b.eq(getUniformWarp(b), 0), [&] {
    b.make<NVVM::Tcgen05AllocOp>(slot, columns);
    b.make<NVVM::Tcgen05RelinquishAllocPermitOp>(NVVM::CTAGroupKind::CTA_1);
  });
  synchronizeBlock(b);
  Value memory = toPointer(b, b.make<LLVM::LoadOp>(b.getI32Type(), slot));

  b.setInsertionPointToEnd(op->getBlock());
  synchronizeBlock(b);
  b.when(b.eq(getUniformWarp(b), 0),
         [&] { b.make<NVVM::Tcgen05DeallocOp>(memory, columns); });
  replaceOp(op, memory);
}

struct LowerTcgen05 : impl::LowerTcgen05Base<LowerTcgen05> {
  void runOnOperation() override {
    if (failed(rewriteEach<Tcgen05DotOp>(getOperation(), [](Tcgen05DotOp op) {
          return DotLowering(op).run();
        })))
      return signalPassFailure();
    lowerEach<Tcgen05LdOp, TensorMemoryOp>(
        getOperation(), [](Emitter &b, auto op) { lower(b, op); });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile::nvidia
