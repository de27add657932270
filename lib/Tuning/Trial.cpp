#include "Trial.h"

#include "llvm/Support/BLAKE3.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::run;

/// Calls on a GPU rotate through copies of the tensors, as a model's layers do.
static constexpr int64_t kRotatedBytes = 200'000'000;
static constexpr int64_t kFewestCopies = 2, kMostCopies = 48;

Expected<Invocation> Trial::prepare(const Program &program) const {
  // The workspace depends on the schedule.
  std::vector<QGemmTensor> tensors = describeMatrices(program, matrices);
  QGemmCall query{.tensors = tensors.data(), .isQuery = 1};
  if (Error error = program.call(query))
    return error;
  return Invocation::create(program, matrices, query.workspaceBytes);
}

Expected<bool> Trial::check(const Program &program) {
  Expected<Invocation> invocation = prepare(program);
  if (!invocation)
    return invocation.takeError();
  if (Error error = invocation->run())
    return error;

  llvm::BLAKE3 hasher;
  for (const Matrix &result : matrices.take_back(program.getResults().size()))
    hasher.update(StringRef(static_cast<const char *>(result.getData()),
                            result.getBytes()));
  std::string hash = llvm::toHex(hasher.final());
  if (auto known = verdicts.find(hash); known != verdicts.end())
    return known->second;
  Expected<SmallVector<reference::Comparison>> comparisons =
      reference::check(program.getFunction(),
                       describeMatrices(program, matrices).data(), fp8Sums);
  if (!comparisons)
    return comparisons.takeError();
  return verdicts[hash] = llvm::all_of(
             *comparisons, std::mem_fn(&reference::Comparison::passed));
}

Expected<double> Trial::time(const Program &program) const {
  int64_t bytes = 1;
  for (const Matrix &matrix : matrices)
    bytes += matrix.getBytes();
  int64_t count = program.runsOnGpu() ? std::clamp(kRotatedBytes / bytes + 1,
                                                   kFewestCopies, kMostCopies)
                                      : 1;
  SmallVector<Invocation, 0> copies;
  while (std::ssize(copies) < count) {
    Expected<Invocation> copy = prepare(program);
    if (!copy)
      return copy.takeError();
    copies.push_back(std::move(*copy));
  }

  if (!program.runsOnGpu()) {
    Expected<Timing> timing = copies.front().time();
    if (!timing)
      return timing.takeError();
    return timing->seconds;
  }
  Expected<double> seconds =
      program.getDevice()->timeGraph([&](void *stream) -> Error {
        for (Invocation &copy : copies)
          if (Error error = copy.launch(1, stream))
            return error;
        return Error::success();
      });
  if (!seconds)
    return seconds.takeError();
  return *seconds / static_cast<double>(count);
}
