// Runs a warp's lanes together while they agree, and in turn where they do not.

#include "Cluster.h"

#include "llvm/ADT/StringSwitch.h"

namespace mlir::qgemm::simulator {

Warp::Warp(Cluster &cluster, Block &block, unsigned firstThread, Mask lanes,
           Agent firstAgent, uint64_t *registers)
    : cluster(cluster), block(block), firstThread(firstThread), live(lanes),
      clocks(firstAgent), registers(registers), paths({{0, lanes}}),
      local(size_t{cluster.code.function.localBytes} * kWarpSize) {}

std::optional<unsigned> readSpecialRegister(StringRef name,
                                            const ThreadPosition &at) {
  auto [vector, letter] = name.split('.');
  if (size_t axis = StringRef("xyz").find(letter);
      letter.size() == 1 && axis < 3)
    return llvm::StringSwitch<std::optional<unsigned>>(vector)
        .Case("%tid", at.thread[axis])
        .Case("%ntid", at.blockShape[axis])
        .Case("%ctaid", at.block[axis])
        .Case("%nctaid", at.gridShape[axis])
        .Case("%clusterid", at.block[axis] / (axis ? 1 : at.clusterSize))
        .Default(std::nullopt);
  return llvm::StringSwitch<std::optional<unsigned>>(name)
      .Case("%laneid", at.lane)
      .Case("%cluster_ctarank", at.rank)
      .Case("%cluster_nctarank", at.clusterSize)
      .Default(std::nullopt);
}

unsigned Warp::getIndexInBlock() const {
  return firstThread % cluster.getThreadsPerBlock() / kWarpSize;
}

void Warp::fail(unsigned lane, const Twine &message, const Twine &more) {
  if (cluster.hasFailed())
    return;
  std::string rest = more.str();
  cluster.fail(message + "\n  " +
               cluster.describe(*statement, firstThread + lane) +
               (rest.empty() ? "" : "\n  ") + rest);
}

Epoch Warp::enqueue(unsigned lane, Queue queue) {
  Agent &agent = getQueue(lane, queue).agent;
  if (!agent)
    agent = cluster.addAgents(block);
  return {agent, clocks.getEpoch(lane).time};
}

bool Warp::isConverged(Register members, Mask present, Mask active) {
  Mask wanted = 0;
  for (unsigned lane : Lanes{active}) {
    Mask own = (*this)[members][lane];
    if (!(own >> lane & 1))
      fail(lane, "a thread is not in its own member mask");
    wanted |= own & live;
  }
  if (Mask skipping = wanted & present & ~active)
    fail(*Lanes{skipping}, "only a part of the warp executes an instruction");
  return !(wanted & ~present) && !cluster.hasFailed();
}

void Warp::mergePaths() {
  llvm::sort(paths, [](Path lhs, Path rhs) { return lhs.next < rhs.next; });
  for (size_t i = 1; i < paths.size(); ++i)
    if (paths[i].next == paths[i - 1].next)
      paths[i].lanes |= std::exchange(paths[i - 1].lanes, 0);
  llvm::erase_if(paths, [](Path path) { return !path.lanes; });
}

/// Returns false if the path has to wait.
bool Warp::step(size_t index) {
  const Code &code = cluster.code;
  auto [next, lanes] = paths[index];
  Mask active = lanes;
  auto kind = Instruction::Kind::Exit;
  if (next < code.instructions.size()) {
    const Instruction &instruction = code.instructions[next];
    kind = instruction.kind;
    statement = &code.function.statements[next];
    if (statement->guard != kAllOnes || statement->isGuardNegated)
      for (unsigned lane : Lanes{lanes})
        if (((*this)[statement->guard][lane] & 1) == statement->isGuardNegated)
          active ^= 1U << lane;
    if (active) {
      if (instruction.members &&
          !isConverged(*instruction.members, lanes, active))
        return false;
      if (code.usesWgmma && kind != Instruction::Kind::Wgmma)
        wgmma.use(*this, kind);
      instruction.action(*this, active);
      if (std::exchange(isWaiting, false))
        return false;
    }
  }

  ++paths[index].next;
  bool leaves = active && (kind == Instruction::Kind::Branch ||
                           kind == Instruction::Kind::Exit);
  if (leaves) {
    paths[index].lanes &= ~active;
    if (kind == Instruction::Kind::Branch) {
      paths.push_back(
          {static_cast<size_t>(*statement->operands[0].number), active});
    } else {
      clocks.release(active, block.exits);
      live &= ~active;
      if (!live)
        cluster.retire(*this);
    }
  }
  if (leaves || paths.size() > 1)
    mergePaths();
  return true;
}

bool Warp::run(unsigned count) {
  for (size_t index = 0; count > 0 && !cluster.hasFailed();) {
    if (index == paths.size())
      return false;
    if (step(index)) {
      index = 0;
      --count;
    } else {
      ++index;
    }
  }
  return true;
}

void Warp::listWaits(
    llvm::function_ref<void(const Statement &, unsigned)> use) const {
  for (Path path : paths)
    use(cluster.code.function.statements[path.next],
        firstThread + *Lanes{path.lanes});
}

} // namespace mlir::qgemm::simulator
