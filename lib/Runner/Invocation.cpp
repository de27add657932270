#include "qgemm/Runner/Invocation.h"

#include <chrono>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::run;

using Clock = std::chrono::steady_clock;

std::vector<QGemmTensor> run::describeShapes(const Program &program,
                                             ArrayRef<Extents> argumentShapes) {
  std::vector<QGemmTensor> tensors;
  for (auto [argument, shape] :
       llvm::zip_equal(program.getArguments(), argumentShapes))
    tensors.push_back(
        reference::describeDense(nullptr, shape, argument.type.getRank()));
  return tensors;
}

std::vector<QGemmTensor> run::describeMatrices(const Program &program,
                                               ArrayRef<Matrix> matrices) {
  std::vector<QGemmTensor> tensors;
  for (const Parameter &parameter : llvm::concat<const Parameter>(
           program.getArguments(), program.getResults())) {
    const Matrix &matrix = matrices[tensors.size()];
    tensors.push_back(reference::describeDense(
        matrix.getData(), matrix.getExtents(), parameter.type.getRank()));
  }
  return tensors;
}

Expected<Needs> run::query(const Program &program,
                           ArrayRef<Extents> argumentShapes) {
  std::vector<QGemmTensor> tensors = describeShapes(program, argumentShapes);
  tensors.resize(tensors.size() + program.getResults().size());
  QGemmCall call{.tensors = tensors.data(), .isQuery = 1};
  if (Error error = program.call(call))
    return error;
  Needs needs{{}, call.workspaceBytes};
  for (auto [index, result] : llvm::enumerate(program.getResults()))
    needs.resultShapes.push_back(reference::toExtents(ArrayRef(
        tensors[argumentShapes.size() + index].shape, result.type.getRank())));
  return needs;
}

static void poison(const Matrix &matrix) {
  std::memset(matrix.getData(), 0xFF, matrix.getBytes());
}

Expected<void *> Invocation::place(void *host, int64_t bytes) {
  if (!program.runsOnGpu())
    return host;
  Expected<DeviceBuffer> buffer =
      DeviceBuffer::allocate(*program.getDevice(), bytes);
  if (!buffer)
    return buffer.takeError();
  if (Error error = buffer->copyFromHost(host))
    return error;
  return buffers.emplace_back(std::move(*buffer)).data();
}

Expected<Invocation> Invocation::create(const Program &program,
                                        ArrayRef<Matrix> matrices,
                                        int64_t workspaceBytes) {
  Invocation invocation(program, matrices);
  llvm::for_each(matrices.take_back(program.getResults().size()), poison);
  invocation.tensors = describeMatrices(program, matrices);
  for (auto [tensor, matrix] : llvm::zip_equal(invocation.tensors, matrices)) {
    if (Error error = invocation.place(tensor.data, matrix.getBytes())
                          .moveInto(tensor.data))
      return error;
  }

  std::optional<Matrix> &workspace = invocation.hostWorkspace;
  if (Error error =
          Matrix::allocate({Element::Kind::Integer, 8}, {1, workspaceBytes})
              .moveInto(workspace))
    return error;
  poison(*workspace);
  invocation.call.workspaceBytes = workspaceBytes;
  if (Error error = invocation.place(workspace->getData(), workspaceBytes)
                        .moveInto(invocation.call.workspace))
    return error;
  return invocation;
}

Error Invocation::launch(int64_t count, void *stream) {
  call.tensors = tensors.data();
  call.stream = stream;
  for (int64_t i = 0; i < count; ++i)
    if (Error error = program.call(call))
      return error;
  return Error::success();
}

Error Invocation::run() {
  if (Error error = launch(1); error || !program.runsOnGpu())
    return error;
  if (Error error = program.getDevice()->synchronize())
    return error;
  for (size_t i = program.getArguments().size(); i < matrices.size(); ++i)
    if (Error error = buffers[i].copyToHost(matrices[i].getData()))
      return error;
  return Error::success();
}

static double getSecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

Expected<double> run::timeCalls(const Program &program, QGemmCall &call,
                                int64_t count) {
  Clock::time_point start = Clock::now();
  for (int64_t i = 0; i < count; ++i)
    if (Error error = program.call(call))
      return error;
  return getSecondsSince(start);
}

Expected<Timing> Invocation::time() {
  call.tensors = tensors.data();
  return timeBatches([&](int64_t count) {
    return program.runsOnGpu()
               ? program.getDevice()->time([&] { return launch(count); })
               : timeCalls(program, call, count);
  });
}

Expected<Timing>
run::timeBatches(function_ref<Expected<double>(int64_t)> timeBatch) {
  // A batch dwarfs the clock's cost, and all of them end before a GPU
  // throttles.
  constexpr double kBatchSeconds = 1e-3, kTotalSeconds = 0.1;
  constexpr int64_t kLargestBatch = 4096;
  constexpr size_t kFewestBatches = 5;

  int64_t count = 1;
  std::vector<double> samples;
  Clock::time_point start = Clock::now();
  while (samples.size() < kFewestBatches ||
         getSecondsSince(start) < kTotalSeconds) {
    Expected<double> seconds = timeBatch(count);
    if (!seconds)
      return seconds.takeError();
    if (samples.empty() && *seconds < kBatchSeconds && count < kLargestBatch)
      count *= 2;
    else
      samples.push_back(*seconds / static_cast<double>(count));
  }
  llvm::sort(samples);
  return Timing{samples[samples.size() / 2], count * std::ssize(samples)};
}
