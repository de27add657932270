// A warp: its registers, its lanes' places in the code, and their way to
// memory.

#ifndef QGEMM_LIB_SIMULATOR_WARP_H
#define QGEMM_LIB_SIMULATOR_WARP_H

#include "Code.h"
#include "SharedMemory.h"
#include "WgmmaRegisters.h"

namespace mlir::qgemm::simulator {

struct Block;
class Cluster;
struct MBarrier;

/// `Shared` is the block's own shared memory, and `Cluster` any block's.
enum class Space : uint8_t { Generic, Global, Shared, Cluster, Local, Param };

/// Where a state space starts among generic addresses.
inline uint64_t getWindow(Space space) {
  if (space == Space::Generic || space == Space::Global)
    return 0;
  return static_cast<uint64_t>(space == Space::Cluster ? Space::Shared : space)
         << 60;
}

/// Above these bits, a shared address has 0 for its own block, or else 1 more
/// than a block's rank.
inline constexpr unsigned kSharedAddressBits = 24;

/// Bytes of some block's shared memory.
struct SharedSpan {
  explicit operator bool() const { return block; }
  uint8_t *getData() const;

  Block *block = nullptr;
  uint32_t address = 0, bytes = 0;
};

/// The asynchronous operations of one kind that one thread has issued.
struct AsyncQueue {
  /// It gets one with its first operation.
  Agent agent = 0;
  /// The time of each commit.
  std::vector<Time> groups;
};

/// A warp's loads and stores of tensor memory go in the queues of its lane 0.
enum class Queue : uint8_t {
  AsyncCopy,
  BulkCopy,
  TensorCore,
  TensorLoad,
  TensorStore
};

/// A function that meets a fault reports it to the cluster, which stops after
/// this instruction, and returns nothing.
class Warp {
public:
  Warp(Cluster &cluster, Block &block, unsigned firstThread, Mask lanes,
       Agent firstAgent, uint64_t *registers);

  /// A value for each lane. Only as many bits count as an instruction reads.
  uint64_t *operator[](Register index) { return registers + index * kWarpSize; }

  unsigned getIndexInBlock() const;

  /// Executes up to this many instructions. Returns false if every lane waits.
  bool run(unsigned count);
  /// Makes these lanes try the current instruction again later.
  void wait() { isWaiting = true; }
  /// Says where each of its lanes waits.
  void
  listWaits(llvm::function_ref<void(const Statement &, unsigned)> use) const;

  /// Reports a fault of the current instruction.
  void fail(unsigned lane, const Twine &message, const Twine &more = "");

  /// Ordinary accesses, in any space, that are aligned to their size.
  void load(unsigned lane, Space space, uint64_t address,
            MutableArrayRef<uint8_t> into);
  void store(unsigned lane, Space space, uint64_t address,
             ArrayRef<uint8_t> data);

  /// Whether the lane may access global memory now.
  bool checkPreviousKernel(unsigned lane);
  bool checkAlignment(unsigned lane, uint64_t address, size_t alignment);
  void readGlobal(unsigned lane, uint64_t address,
                  MutableArrayRef<uint8_t> into);
  void writeGlobal(unsigned lane, uint64_t address, ArrayRef<uint8_t> data);

  SharedSpan findShared(unsigned lane, Space space, uint64_t address,
                        uint64_t bytes, size_t alignment);
  /// An access of the current instruction.
  Access describeAccess(unsigned lane, Epoch epoch, bool isWrite = false,
                        Proxy proxy = Proxy::Generic) const {
    return {statement, epoch, static_cast<uint16_t>(firstThread + lane),
            isWrite, proxy};
  }
  /// Checks for races an access that is over at `epoch`, and moves no data.
  void access(unsigned lane, SharedSpan span, bool isWrite, Epoch epoch,
              Proxy proxy = Proxy::Generic);
  /// An initialized mbarrier, or null.
  MBarrier *findMBarrier(unsigned lane, SharedSpan span);
  MBarrier *findMBarrier(unsigned lane, Space space, uint64_t address);

  /// When an operation that the lane puts in this queue now is over.
  Epoch enqueue(unsigned lane, Queue queue);
  AsyncQueue &getQueue(unsigned lane, Queue queue) {
    return queues[static_cast<size_t>(queue)][lane];
  }

  Cluster &cluster;
  Block &block;
  /// The index of lane 0 in the cluster, where each block has whole warps.
  const unsigned firstThread;
  /// The lanes that have not exited.
  Mask live;
  WarpClocks clocks;
  /// The statement that is executing, or whose asynchronous part is.
  const Statement *statement = nullptr;

  /// The phases of a named barrier and of the cluster's that it has arrived in,
  /// and has yet to wait out.
  std::shared_ptr<History> barrierPhase, clusterPhase;
  unsigned clusterArrivals = 0;
  /// The last stall of the cluster in which a wait of its own timed out.
  unsigned timeOuts = 0;
  WgmmaRegisters wgmma;

private:
  /// Lanes that are at the same statement.
  struct Path {
    size_t next;
    Mask lanes;
  };

  bool step(size_t index);
  bool isConverged(Register members, Mask present, Mask active);
  void mergePaths();
  uint8_t *findPrivate(unsigned lane, Space space, uint64_t address,
                       size_t bytes);

  uint64_t *registers;
  /// In the order of the code, in which they run, so that they meet again.
  SmallVector<Path, 4> paths;
  bool isWaiting = false;
  std::vector<uint8_t> local;
  std::array<std::array<AsyncQueue, kWarpSize>, 5> queues;
};

} // namespace mlir::qgemm::simulator

#endif // QGEMM_LIB_SIMULATOR_WARP_H
