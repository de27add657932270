#include "SimulatedGpu.h"

#include "Status.h"
#include "qgemm/Runtime/CudaDriver.h"
#include "llvm/Support/Alignment.h"

using namespace mlir;
using namespace mlir::qgemm;
using llvm::Error;
using simulator::Buffer;

/// The blocks or clusters that run at once. With so few, a persistent kernel
/// loops over tiles even in a small product.
static constexpr int kResident = 2;
/// The driver counts its contexts up from zero.
static constexpr unsigned long long kContextId = ~0ULL;

namespace {
/// What the driver's functions need to know of the call that they are in.
struct Session {
  /// Keeps the simulator's own error, which says more than a CUresult.
  int finish(Error outcome) {
    constexpr int kUnknownError = 999;
    error = llvm::joinErrors(std::move(error), std::move(outcome));
    return error ? kUnknownError : 0;
  }
  Error run(function_ref<Error()> work);

  static inline thread_local Session *current = nullptr;
  uint64_t seed = 0;
  std::vector<Buffer> buffers;
  SimulatedGpu::Allocations *allocations = nullptr;
  Error error = Error::success();
};
} // namespace

template <typename T>
static int give(T *result, std::type_identity_t<T> value) {
  *result = value;
  return 0;
}

static Error prepare(SimulatedGpu::Image &image, StringRef name) {
  if (image.job)
    if (Error error = image.job().moveInto(image.ptx))
      return error;
  auto own = simulator::Kernel::load(image.ptx, name);
  if (!own || !image.replacement)
    return std::move(own).moveInto(image.kernel);
  auto given = simulator::Kernel::load(*image.replacement, name);
  if (given && given->getParameterSizes() != own->getParameterSizes())
    return llvm::createStringError(
        name + " has other parameters in the given PTX than this function, "
               "target and schedule give it");
  return std::move(given).moveInto(image.kernel);
}

/// The runtime holds a lock, and asks only until it succeeds.
static int getFunction(cuda::Function *function, cuda::Module module,
                       const char *name) {
  auto &image = *static_cast<SimulatedGpu::Image *>(module);
  if (!image.kernel && image.failure.empty())
    image.failure = toString(prepare(image, name));
  if (!image.kernel)
    return Session::current->finish(llvm::createStringError(image.failure));
  return give(function, &*image.kernel);
}

static int launch(const cuda::LaunchConfig *config, cuda::Function function,
                  void **parameters, void **) {
  Session &session = *Session::current;
  auto startsEarly = [](const cuda::LaunchAttribute &attribute) {
    return attribute.id == cuda::kLaunchProgrammaticSerialization &&
           attribute.value[0];
  };
  simulator::Launch launch{
      std::to_array(config->grid),
      std::to_array(config->block),
      config->sharedBytes,
      parameters,
      llvm::any_of(ArrayRef(config->attributes, config->attributeCount),
                   startsEarly),
      session.seed};
  return session.finish(
      static_cast<simulator::Kernel *>(function)->run(launch, session.buffers));
}

static int encodeTensorMap(void *opaque, int type, uint32_t rank, void *data,
                           const uint64_t *shape, const uint64_t *strides,
                           const uint32_t *box, const uint32_t *steps,
                           int interleave, int swizzle, int, int fill) {
  // CUtensorMapDataType starts with the integers.
  constexpr uint32_t kElementBytes[] = {1, 2, 4, 4, 8, 8};
  if (type >= std::ssize(kElementBytes) ||
      rank > simulator::TensorMap::kMaxRank || interleave || fill ||
      llvm::count(ArrayRef(steps, rank), 1U) != rank)
    return Session::current->finish(llvm::createStringError(
        "the simulator does not know this kind of tensor map"));
  simulator::TensorMap map{reinterpret_cast<uintptr_t>(data), rank,
                           kElementBytes[type], swizzle ? 16U << swizzle : 0};
  std::copy_n(box, rank, map.box.begin());
  std::copy_n(shape, rank, map.shape.begin());
  std::copy_n(strides, rank - 1, map.strides.begin());
  return Session::current->finish(map.encode(opaque));
}

/// In a whole program, products write in sessions of their own. So no record
/// of what is defined would be right, and all counts as defined.
static Buffer describeDefined(Buffer buffer) {
  // A larger one is refused at its first launch.
  if (buffer.bytes <= std::numeric_limits<int>::max())
    buffer.isDefined.resize(buffer.bytes, true);
  return buffer;
}

static void addAllocation(Session &session, void *data, size_t bytes) {
  session.buffers.push_back(describeDefined(
      {"a temporary or a constant", data, bytes, Buffer::Use::Workspace}));
}

static int allocate(void **memory, size_t bytes) {
  constexpr int kOutOfMemory = 2;
  constexpr size_t kAlignment = 256;
  if (bytes > std::numeric_limits<int>::max())
    return kOutOfMemory;
  Session &session = *Session::current;
  // All ones is NaN, which exposes a missing write.
  std::vector<uint8_t> block(bytes + kAlignment, 0xFF);
  *memory = block.data() +
            llvm::offsetToAlignedAddr(block.data(), llvm::Align(kAlignment));
  block.resize(static_cast<uint8_t *>(*memory) - block.data() + bytes);
  (*session.allocations)[*memory] = std::move(block);
  addAllocation(session, *memory, bytes);
  return 0;
}

static int deallocate(void *memory) {
  Session &session = *Session::current;
  llvm::erase_if(session.buffers,
                 [&](const Buffer &buffer) { return buffer.data == memory; });
  session.allocations->erase(memory);
  return 0;
}

template <typename From>
static int copy(void *to, From *from, size_t bytes, cuda::Stream) {
  std::memcpy(to, from, bytes);
  return 0;
}

/// Replaces all that the runtime calls to load, to launch and to get memory.
static cuda::Driver makeDriver() {
  cuda::Driver driver;
  driver.exchangeCaptureMode.replace([](int *) { return 0; });
  driver.getContextId.replace(
      [](auto, unsigned long long *id) { return give(id, kContextId); });
  driver.getContextDevice.replace([](int *device) { return give(device, 0); });
  // Only the count of multiprocessors is asked for.
  driver.getDeviceAttribute.replace(
      [](int *value, int, int) { return give(value, kResident); });
  driver.getBlocksPerMultiprocessor.replace(
      [](int *blocks, auto, int, size_t) { return give(blocks, 1); });
  driver.getActiveClusters.replace(
      [](int *clusters, auto, auto) { return give(clusters, kResident); });
  driver.loadModule.replace(
      [](cuda::Module *module, const void *image, unsigned, int *, void **) {
        return give(module, const_cast<void *>(image));
      });
  driver.unloadModule.replace([](auto) { return 0; });
  driver.getFunction.replace(getFunction);
  driver.setFunctionAttribute.replace([](auto, int, int) { return 0; });
  driver.launch.replace(launch);
  driver.encodeTensorMap.replace(encodeTensorMap);
  driver.allocate.replace(allocate);
  driver.deallocate.replace(deallocate);
  driver.copyToDeviceAsync.replace(copy<const void>);
  driver.copyToHostAsync.replace(copy<void>);
  driver.copyOnDeviceAsync.replace(copy<void>);
  // All work has ended by the time that these are called.
  driver.synchronizeStream.replace([](auto) { return 0; });
  driver.createEvent.replace([](cuda::Event *, unsigned) { return 0; });
  driver.recordEvent.replace([](auto, auto) { return 0; });
  driver.waitForEvent.replace([](auto, auto, unsigned) { return 0; });
  return driver;
}

Error Session::run(function_ref<Error()> work) {
  static const cuda::Driver driver = makeDriver();
  cuda::ScopedDriver scope(driver);
  Session *outer = std::exchange(current, this);
  Error outcome = work();
  current = outer;
  if (!error)
    return outcome;
  consumeError(std::move(outcome));
  return std::move(error);
}

SimulatedGpu::SimulatedGpu(const Source &source, Simulation options)
    : options(std::move(options)), isWholeProgram(source.isWholeProgram()) {
  for (auto [parameters, use] :
       {std::pair(source.getArguments(), Buffer::Use::Argument),
        std::pair(source.getResults(), Buffer::Use::Result)})
    for (const Parameter &parameter : parameters)
      tensors.push_back(
          {"'" + parameter.name + "'", parameter.type.getRank(),
           llvm::divideCeil(parameter.type.getElementTypeBitWidth(), 8), use});
}

Error SimulatedGpu::load(QGemmGpuModule &module, ArrayRef<std::string> ptx,
                         std::vector<CodeJob> jobs) {
  jobs.resize(ptx.size());
  for (auto [text, job] : llvm::zip_equal(ptx, jobs))
    images.push_back({text, std::move(job), options.ptx});
  return Session().run([&]() -> Error {
    for (auto [index, image] : llvm::enumerate(images))
      if (int32_t status = cuda::load(module, index, &image))
        return toError(status);
    return Error::success();
  });
}

/// From a tensor's first element to the end of its last.
static int64_t countSpannedElements(const QGemmTensor &tensor, int64_t rank) {
  int64_t last = 0;
  for (int64_t axis : llvm::seq(rank)) {
    if (tensor.shape[axis] <= 0)
      return 0;
    last += (tensor.shape[axis] - 1) * tensor.strides[axis];
  }
  return last + 1;
}

Error SimulatedGpu::call(const QGemmCall &call,
                         function_ref<Error()> hostCode) const {
  Session session{.seed = options.seed, .allocations = &allocations};
  for (auto [index, tensor] : llvm::enumerate(tensors)) {
    const QGemmTensor &given = call.tensors[index];
    size_t bytes =
        countSpannedElements(given, tensor.rank) * tensor.elementBytes;
    Buffer buffer{tensor.name, given.data, bytes, tensor.use};
    session.buffers.push_back(isWholeProgram ? describeDefined(buffer)
                                             : buffer);
  }
  for (auto &[data, block] : allocations)
    addAllocation(session, data,
                  block.data() + block.size() - static_cast<uint8_t *>(data));
  session.buffers.push_back({"the workspace", call.workspace,
                             static_cast<size_t>(call.workspaceBytes),
                             Buffer::Use::Workspace});
  return session.run(hostCode);
}
