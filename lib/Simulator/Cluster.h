// The blocks of one cluster as they run. Clusters share only global memory, so
// they run one after another.

#ifndef QGEMM_LIB_SIMULATOR_CLUSTER_H
#define QGEMM_LIB_SIMULATOR_CLUSTER_H

#include "GlobalMemory.h"
#include "TensorMemory.h"
#include "Warp.h"
#include "llvm/ADT/SetVector.h"

#include <deque>
#include <random>

namespace mlir::qgemm::simulator {

/// A named barrier of a block, or the barrier of a cluster.
struct Barrier {
  /// Starts the next phase if all the warps have arrived.
  void completeIfFull(unsigned liveWarps);

  /// Zero stands for all that have not exited.
  unsigned expectedWarps = 0, arrivedWarps = 0;
  unsigned phase = 0;
  /// A warp that waits keeps this, and sees it replaced when the phase ends.
  std::shared_ptr<History> arrivals = std::make_shared<History>();
};

struct MBarrier {
  static constexpr uint32_t kBytes = 8;

  /// When what the current phase tracks is known to be over.
  Epoch getEndOfPhase() const { return {agent, phase + 1}; }
  /// Each may complete the phase.
  void arrive(Warp &warp, unsigned lane, int64_t count);
  void expectBytes(Warp &warp, unsigned lane, int64_t count);
  /// For a copy that was issued in the phase that ends at `end`.
  void completeBytes(Warp &warp, unsigned lane, int64_t count, Epoch end);

  Agent agent;
  Access initialization;
  /// A `fence.mbarrier_init` lets a relaxed cluster barrier publish that.
  bool isFenced = false;
  Epoch publication = {0, kNever};
  bool isValid = true;

  int64_t expected, pending, bytes = 0;
  Time phase = 0;
  /// Whether a wait has seen the last phase complete.
  bool isObserved = true;
  History arrivals, completed;
};

struct Block {
  /// Another block's use of this one's memory, which must end before it exits.
  struct Visit {
    Access access;
    unsigned clusterArrivals;
  };

  unsigned rank, liveWarps;
  SharedMemory shared;
  TensorMemory tensor;
  std::array<Barrier, 16> barriers;
  /// By address. An entry stays when it is invalidated.
  std::map<uint32_t, MBarrier> mbarriers;

  /// All that its exited threads follow, and the cluster barriers they passed.
  History exits;
  unsigned clusterWaits = 0;
  /// The last of each agent.
  std::map<Agent, Visit> visits;
  std::map<Agent, Access> bulkReads;
};

/// The part of an instruction that happens later.
struct AsyncOperation {
  Warp *warp;
  const Statement *statement;
  /// Where it is, and since when, if a wait can ask for it to finish.
  std::optional<Queue> queue;
  Time time;
  std::function<void()> finish;
};

class Cluster {
public:
  struct Setting {
    const Code &code;
    const Launch &launch;
    MutableArrayRef<uint8_t> parameters;
    /// Memory for the registers of every warp.
    uint64_t *registers;
    /// The index of its first block.
    std::array<unsigned, 3> firstBlock;
  };

  /// Memory that was never written holds `undefined`.
  Cluster(const Setting &setting, GlobalMemory &global, uint8_t undefined);

  /// Runs until every thread has exited, or to the first fault.
  llvm::Error run();

  /// Keeps the first fault.
  void fail(const Twine &message);
  bool hasFailed() const { return !fault.empty(); }
  /// As `thread 3 of block 0, at line 7: ld.shared...`.
  std::string describe(const Statement &statement, unsigned thread) const;
  std::string describe(const Access &access) const {
    return describe(*access.statement, access.thread);
  }
  std::string describe(const Block &block) const;

  /// In whole warps.
  unsigned getThreadsPerBlock() const {
    return warps.size() * kWarpSize / blocks.size();
  }
  /// Returns the first.
  Agent addAgents(const Block &owner, unsigned count = 1);
  bool isInBlock(Agent agent, const Block &block) const {
    return agentRanks[agent] == block.rank;
  }

  void start(Warp &warp, std::optional<Queue> queue, Time time,
             std::function<void()> finish);
  /// Finishes now what a warp has put in a queue up to a time.
  void drain(Warp &warp, Queue queue, Time time);
  /// Lets the warps that wait try again.
  void signal();
  /// Whether a wait with a time limit gives up. It does so only when nothing
  /// else can happen, and then once.
  bool timesOut(Warp &warp) const {
    return stalls > 0 && std::exchange(warp.timeOuts, stalls) != stalls;
  }
  void retire(Warp &warp);
  /// Checks a use of another block's memory against that block's exit.
  void visit(Warp &warp, Block &block, const Access &access);

  const Code &code;
  const Setting &setting;
  GlobalMemory &global;
  std::deque<Block> blocks;
  Barrier barrier;
  Agent barrierAgent;
  unsigned liveWarps = 0;
  /// The statements that have read memory that was never written.
  llvm::SetVector<const Statement *> undefinedReads;

private:
  void addWarps(Block &block);
  bool advance();
  void finish(size_t operation);
  void checkVisit(const Block &block, const Block::Visit &visit);
  void reportDeadlock();

  std::deque<Warp> warps;
  /// For each warp, its odds of being run next, or 0 while it waits.
  std::vector<unsigned> odds, currentOdds;
  unsigned operationOdds, stalls = 0;
  std::vector<AsyncOperation> operations;
  std::vector<unsigned> agentRanks = {0};
  std::mt19937_64 random;
  std::string fault;
};

/// A statement's text on one line, with long vectors cut short.
std::string quote(const Statement &statement);
/// As `line 7: ld.shared...`.
std::string describe(const Statement &statement);

} // namespace mlir::qgemm::simulator

#endif // QGEMM_LIB_SIMULATOR_CLUSTER_H
