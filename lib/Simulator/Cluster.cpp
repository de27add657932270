// Warps and asynchronous operations take turns at random. Each has odds of its
// own, so that some run far ahead of others.

#include "Cluster.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SaveAndRestore.h"

namespace mlir::qgemm::simulator {

Cluster::Cluster(const Setting &setting, GlobalMemory &global,
                 uint8_t undefined)
    : code(setting.code), setting(setting), global(global),
      random(setting.launch.seed * 1000003 + setting.firstBlock[0]) {
  for (unsigned rank = 0; rank < code.function.clusterSize; ++rank)
    addWarps(blocks.emplace_back(
        rank, 0, SharedMemory(setting.launch.sharedBytes, undefined),
        TensorMemory(undefined)));
  barrierAgent = addAgents(blocks.front());
  currentOdds = odds;
  operationOdds = 1U << random() % 10;
}

void Cluster::addWarps(Block &block) {
  const Function &function = code.function;
  auto [width, height, depth] = setting.launch.block;
  ThreadPosition position{.block = setting.firstBlock,
                          .blockShape = setting.launch.block,
                          .gridShape = setting.launch.grid,
                          .rank = block.rank,
                          .clusterSize = function.clusterSize};
  position.block[0] += block.rank;
  unsigned threads = width * height * depth;
  for (unsigned first = 0; first < threads; first += kWarpSize) {
    unsigned firstThread = warps.size() * kWarpSize;
    Warp &warp = warps.emplace_back(
        *this, block, firstThread,
        llvm::maskTrailingOnes<Mask>(std::min(threads - first, kWarpSize)),
        addAgents(block, kWarpSize),
        setting.registers + size_t{firstThread} * function.registerCount);
    for (auto [value, index] : function.constants)
      std::fill_n(warp[index], kWarpSize, value);
    for (position.lane = 0; position.lane < kWarpSize; ++position.lane) {
      unsigned thread = first + position.lane;
      position.thread = {thread % width, thread / width % height,
                         thread / width / height};
      for (auto [name, index] : function.specialRegisters)
        warp[index][position.lane] = *readSpecialRegister(name, position);
    }
    odds.push_back(1U << random() % 7);
    ++block.liveWarps;
    ++liveWarps;
  }
}

Agent Cluster::addAgents(const Block &owner, unsigned count) {
  agentRanks.insert(agentRanks.end(), count, owner.rank);
  return agentRanks.size() - count;
}

void Cluster::start(Warp &warp, std::optional<Queue> queue, Time time,
                    std::function<void()> finish) {
  operations.push_back({&warp, warp.statement, queue, time, std::move(finish)});
}

void Cluster::finish(size_t index) {
  std::swap(operations[index], operations.back());
  AsyncOperation operation = std::move(operations.back());
  operations.pop_back();
  llvm::SaveAndRestore current(operation.warp->statement, operation.statement);
  operation.finish();
}

void Cluster::drain(Warp &warp, Queue queue, Time time) {
  // finish() fills the gap with the last, which has been looked at.
  for (size_t i = operations.size(); i-- > 0;)
    if (operations[i].warp == &warp && operations[i].queue == queue &&
        operations[i].time <= time)
      finish(i);
}

void Cluster::signal() {
  currentOdds = odds;
  stalls = 0;
}

/// Returns false if nothing can run.
bool Cluster::advance() {
  constexpr unsigned kLongestTurn = 200;
  unsigned total =
      llvm::sum_of(currentOdds, operations.empty() ? 0 : operationOdds);
  if (total == 0)
    return false;
  unsigned drawn = random() % total;
  for (size_t i = 0; i < warps.size(); drawn -= currentOdds[i++]) {
    if (drawn >= currentOdds[i])
      continue;
    if (!warps[i].run(1 + random() % kLongestTurn))
      currentOdds[i] = 0;
    return true;
  }
  finish(random() % operations.size());
  return true;
}

llvm::Error Cluster::run() {
  // How often the waits may time out in a row, and so retry or do other work.
  constexpr unsigned kMostStalls = 16;
  while (!hasFailed() && (liveWarps > 0 || !operations.empty())) {
    if (advance())
      continue;
    if (++stalls > kMostStalls)
      reportDeadlock();
    currentOdds = odds;
  }
  return hasFailed() ? llvm::make_error<Fault>(fault) : llvm::Error::success();
}

void Barrier::completeIfFull(unsigned liveWarps) {
  if (arrivedWarps == 0 ||
      arrivedWarps < (expectedWarps ? expectedWarps : liveWarps))
    return;
  arrivedWarps = 0;
  ++phase;
  arrivals = std::make_shared<History>();
}

void Cluster::visit(Warp &warp, Block &block, const Access &access) {
  Block::Visit visit{access, warp.clusterArrivals};
  if (block.liveWarps == 0)
    checkVisit(block, visit);
  block.visits[access.epoch.agent] = visit;
}

void Cluster::checkVisit(const Block &block, const Block::Visit &visit) {
  if (block.clusterWaits <= visit.clusterArrivals &&
      !block.exits.ordered.covers(visit.access.epoch))
    fail(describe(block) +
         " may exit before another is done with its shared memory\n  " +
         describe(visit.access));
}

void Cluster::retire(Warp &warp) {
  Block &block = warp.block;
  odds[warp.firstThread / kWarpSize] = 0;
  --block.liveWarps;
  for (Barrier &named : block.barriers)
    named.completeIfFull(block.liveWarps);
  barrier.arrivedWarps -= warp.clusterArrivals > barrier.phase;
  barrier.completeIfFull(--liveWarps);
  signal();
  if (block.liveWarps > 0)
    return;
  if (const Statement *allocation = block.tensor.findAllocation())
    fail(describe(block) + " exits without freeing its tensor memory\n  " +
         simulator::describe(*allocation));
  for (const auto &[agent, visit] : block.visits)
    checkVisit(block, visit);
  for (const auto &[agent, read] : block.bulkReads)
    if (!block.exits.ordered.covers(read.epoch))
      fail(describe(block) +
           " exits while a copy may still read its shared memory\n  " +
           describe(read));
}

void Cluster::reportDeadlock() {
  std::string message = "deadlock";
  llvm::SmallDenseSet<const Statement *> seen;
  for (const Warp &warp : warps)
    warp.listWaits([&](const Statement &statement, unsigned thread) {
      if (seen.insert(&statement).second)
        message += "\n  " + describe(statement, thread);
    });
  fail(message);
}

void Cluster::fail(const Twine &message) {
  if (!hasFailed())
    fault = (code.function.name + ": " + message).str();
}

std::string Cluster::describe(const Block &block) const {
  auto [x, y, z] = setting.firstBlock;
  auto [width, height, depth] = setting.launch.grid;
  return "block " +
         std::to_string((uint64_t{z} * height + y) * width + x + block.rank);
}

std::string Cluster::describe(const Statement &statement,
                              unsigned thread) const {
  unsigned perBlock = getThreadsPerBlock();
  return "thread " + std::to_string(thread % perBlock) + " of " +
         describe(blocks[thread / perBlock]) + ", " +
         simulator::describe(statement);
}

std::string quote(const Statement &statement) {
  constexpr size_t kLongestVector = 40;
  std::string text;
  for (StringRef rest = statement.text; !rest.empty();) {
    StringRef vector = rest.take_front(rest.find('}'));
    size_t length = 1;
    if (rest.front() == '{' && vector.size() > kLongestVector) {
      text += vector.split(',').first.str() + ", ...";
      length = vector.size();
    } else if (!llvm::isSpace(rest.front())) {
      text += rest.front();
    } else if (!StringRef(text).ends_with(" ")) {
      text += ' ';
    }
    rest = rest.drop_front(length);
  }
  return text;
}

std::string describe(const Statement &statement) {
  return "line " + std::to_string(statement.line) + ": " + quote(statement);
}

} // namespace mlir::qgemm::simulator
