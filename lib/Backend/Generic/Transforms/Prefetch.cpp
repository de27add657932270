// Prefetches every cache line of weights ahead of its read, because the
// hardware's own prefetcher stops at each page boundary.

#include "../Schedule/Packing.h"
#include "Passes.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "qgemm/Dialect/Tile/Transforms/AddressGenerator.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile::generic {
#define GEN_PASS_DEF_PREFETCH
#include "Passes.h.inc"

namespace {

constexpr int64_t kLineBits = 512;

/// Weights that are staged are read a K step of each panel in turn, so there
/// the next step is asked for. In one stream the same reach was the fastest on
/// Zen 3, but slower than a short one with AVX-512 on Zen 4.
int64_t getBytesAhead(const Schedule &schedule) {
  return schedule.copy == CopyMethod::Direct && schedule.vector[kColumn] > 8
             ? 512
             : 2048;
}

void emitPrefetch(Emitter &b, Value address) {
  b.make<LLVM::Prefetch>(address, /*rw=*/0, /*hint=*/3, /*cache=*/1);
}

/// Row-major weights are too many streams for the hardware. But the next tile's
/// rows follow in memory, so as many bytes of those are asked for, in order.
void prefetchRows(ReadOp read) {
  ViewOp view = read.getPosition().view;
  Point span = read.getFragment().getLayout().getSpan();
  if (view.getOrder() || view.getBits() != 8 || span[kRow] == 1)
    return;
  Emitter b(read);
  Value row = b.add(read.getRow(), getSchedule(read).tile[kColumn]);
  Value start =
      b.advance(b.advance(view.getData(),
                          b.mul(b.zext(row, b.getI64Type()), view.getStride())),
                b.mul(read.getColumn(), span[kRow]));
  for (int64_t bit = 0; bit < getLength(read) * 8; bit += kLineBits)
    emitPrefetch(b, b.advance(start, bit / 8));
}

void prefetch(ReadOp read) {
  ViewOp view = read.getPosition().view;
  const Schedule &schedule = getSchedule(read);
  if (view.getScratch() || !schedule.isMatmul())
    return;
  if (!getPanelRows(view.getLayout()))
    return prefetchRows(read);
  Emitter b(read);
  AddressGenerator addresses(b, read.getPosition());
  std::optional<AddressGenerator::Distance> start =
      addresses.getDistance({0, 0});
  // Of the reads that share a line, the first one asks.
  if (!start ||
      (*start)[kColumn] % kLineBits >= getLength(read) * view.getBits())
    return;
  emitPrefetch(
      b, b.advance(addresses.getAddress(*start), getBytesAhead(schedule)));
}

struct Prefetch : impl::PrefetchBase<Prefetch> {
  void runOnOperation() override {
    llvm::for_each(collect<ReadOp>(getOperation()), prefetch);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile::generic
