// The accesses to global memory by which clusters tell each other of their
// progress. Clusters run one after another, so each sees all that the earlier
// ones wrote, and these need to order nothing.

#include "../Decoder.h"
#include "llvm/Support/Endian.h"

namespace mlir::qgemm::simulator {
namespace {

namespace endian = llvm::support::endian;

uint64_t loadWord(Warp &warp, unsigned lane, uint64_t address) {
  uint8_t data[sizeof(uint64_t)] = {};
  warp.load(lane, Space::Global, address, data);
  return endian::read64le(data);
}

Action decodeAcquiringLoad(Decoder &d) {
  d.need({"gpu", "global", "b64"});
  Register result = d.needValue();
  Address address = d.needAddress();
  return [=](Warp &warp, Mask lanes) {
    for (unsigned lane : Lanes{lanes})
      warp[result][lane] = loadWord(warp, lane, address.in(warp, lane));
  };
}

Action decodeAtomic(Decoder &d) {
  d.need({"acq_rel", "gpu", "global"});
  bool compares = d.needAny({"add", "cas"});
  d.need({compares ? "b64" : "u64"});
  Register result = d.needValue();
  Address address = d.needAddress();
  Register first = d.needValue(), second = compares ? d.needValue() : kSink;
  return [=](Warp &warp, Mask lanes) {
    for (unsigned lane : Lanes{lanes}) {
      uint64_t at = address.in(warp, lane), found = loadWord(warp, lane, at);
      if (!compares || found == warp[first][lane]) {
        uint8_t data[sizeof(uint64_t)];
        endian::write64le(data, compares ? warp[second][lane]
                                         : found + warp[first][lane]);
        warp.store(lane, Space::Global, at, data);
      }
      warp[result][lane] = found;
    }
  };
}

} // namespace

ArrayRef<Opcode> getAtomicOpcodes() {
  static constexpr Opcode kOpcodes[] = {{"ld.acquire", decodeAcquiringLoad},
                                        {"atom", decodeAtomic}};
  return kOpcodes;
}

} // namespace mlir::qgemm::simulator
