// Runs a grid, one cluster at a time.
//
// A kernel may read memory that was never written, as long as no result depends
// on it: the rows of an edge tile that are never stored, for instance. So a
// cluster that has read some is run again with other bytes there, and the two
// runs must store the same.

#include "Cluster.h"

namespace mlir::qgemm::simulator {

using llvm::Error;

/// A NaN in the floating-point types, and a large number in them.
static constexpr uint8_t kUndefined = 0xFF, kOtherUndefined = 0x5A;

static uint64_t getMostSharedBytes(unsigned architecture) {
  bool isLarge = architecture / 10 == 9 || architecture / 10 == 10;
  return (isLarge ? 227 : architecture == 80 ? 163 : 99) * 1024;
}

/// The rule that it breaks, if any.
static std::string checkLaunch(const Function &function, const Launch &launch) {
  uint64_t threads = 1;
  for (unsigned size : launch.block)
    threads = llvm::SaturatingMultiply<uint64_t>(threads, size);
  if (threads == 0 || threads > function.maxThreads ||
      (function.requiredThreads && threads != function.requiredThreads))
    return "it does not allow blocks of " + std::to_string(threads) +
           " threads";
  if (llvm::is_contained(launch.grid, 0U) || function.clusterSize > 8 ||
      launch.grid[0] % function.clusterSize)
    return "the grid must be whole clusters, of at most 8 blocks";
  if (launch.sharedBytes > getMostSharedBytes(function.architecture))
    return "sm_" + std::to_string(function.architecture) + " does not have " +
           std::to_string(launch.sharedBytes) + " bytes of shared memory";
  return "";
}

static Error reportUndefined(const Cluster &cluster, const Twine &what,
                             const Statement &statement) {
  std::string message =
      (cluster.code.function.name + ": " + what +
       " depends on memory that was never written\n  " + describe(statement))
          .str();
  for (const Statement *read :
       cluster.undefinedReads.getArrayRef().take_front(4))
    message += "\n  such memory was read at " + describe(*read);
  return llvm::make_error<Fault>(message);
}

/// Whatever differs in the workspace is as good as never written.
static Error compareStores(const Cluster &cluster,
                           ArrayRef<GlobalMemory::Store> first,
                           ArrayRef<GlobalMemory::Store> second) {
  for (auto [one, other] : llvm::zip(first, second)) {
    if (one.buffer != other.buffer || one.offset != other.offset ||
        one.bytes != other.bytes)
      return reportUndefined(cluster, "an address", *one.statement);
    for (size_t i = 0; i < one.bytes; ++i) {
      bool isSame = one.after[i] == other.after[i];
      if (!isSame && one.buffer->use == Buffer::Use::Result)
        return reportUndefined(cluster,
                               "byte " + Twine(one.offset + i) + " of " +
                                   one.buffer->name,
                               *one.statement);
      one.buffer->isDefined[one.offset + i] = isSame;
    }
  }
  if (first.size() == second.size())
    return Error::success();
  return reportUndefined(
      cluster, "whether a store happens",
      *(first.size() > second.size() ? first : second).back().statement);
}

static Error runCluster(const Cluster::Setting &setting,
                        MutableArrayRef<Buffer> buffers) {
  GlobalMemory first(buffers, kUndefined), second(buffers, kOtherUndefined);
  Cluster cluster(setting, first, kUndefined);
  if (Error error = cluster.run(); error || cluster.undefinedReads.empty())
    return error;
  first.undo();
  if (Error error = Cluster(setting, second, kOtherUndefined).run())
    return error;
  return compareStores(cluster, first.getStores(), second.getStores());
}

ArrayRef<uint32_t> Kernel::getParameterSizes() const {
  return code->function.parameterSizes;
}

Error Kernel::run(const Launch &launch, MutableArrayRef<Buffer> buffers) const {
  const Function &function = code->function;
  if (std::string rule = checkLaunch(function, launch); !rule.empty())
    return llvm::make_error<Fault>("cannot launch " + function.name + ": " +
                                   rule);
  for (Buffer &buffer : buffers) {
    if (buffer.use == Buffer::Use::Argument)
      continue;
    if (buffer.bytes > std::numeric_limits<int>::max())
      return llvm::createStringError(
          buffer.name + " spans 2 GiB or more, which is too much to simulate");
    buffer.isDefined.resize(buffer.bytes);
  }

  std::vector<uint8_t> parameters(function.parameterBytes);
  for (auto [i, bytes] : llvm::enumerate(function.parameterSizes))
    std::copy_n(static_cast<const uint8_t *>(launch.parameters[i]), bytes,
                &parameters[function.parameterOffsets[i]]);
  auto [width, height, depth] = launch.block;
  uint64_t words = llvm::alignTo(width * height * depth, kWarpSize) *
                   function.clusterSize * function.registerCount;
  if (words > uint64_t{1} << 29)
    return llvm::createStringError(function.name +
                                   " has too many registers to simulate");
  std::vector<uint64_t> registers(words);
  for (unsigned z = 0; z < launch.grid[2]; ++z)
    for (unsigned y = 0; y < launch.grid[1]; ++y)
      for (unsigned x = 0; x < launch.grid[0]; x += function.clusterSize)
        if (Error error = runCluster(
                {*code, launch, parameters, registers.data(), {x, y, z}},
                buffers))
          return error;
  return Error::success();
}

} // namespace mlir::qgemm::simulator
