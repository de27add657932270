// The steps of qgemm-run for a whole program. Its tensors have any number type
// and up to four axes, and the reference sees only its kernels.

#include "Fill.h"
#include "Inputs.h"
#include "Sizes.h"
#include "qgemm/Runner/Job.h"
#include "qgemm/Runner/WholeProgram.h"
#include "llvm/Support/Alignment.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::run;

static int64_t getElementBytes(const Parameter &parameter) {
  return parameter.type.getElementTypeBitWidth() / 8;
}

static QGemmTensor describe(ArrayRef<int64_t> shape) {
  QGemmTensor tensor = {};
  uint64_t stride = 1;
  for (size_t axis : llvm::reverse(llvm::seq(shape.size()))) {
    tensor.shape[axis] = shape[axis];
    tensor.strides[axis] =
        static_cast<int64_t>(std::exchange(stride, stride * shape[axis]));
  }
  return tensor;
}

/// Whether `next` says more of what is wrong than `known` does.
static bool isWorse(const reference::Comparison &next,
                    const reference::Comparison &known) {
  auto rate = [](const reference::Comparison &each) {
    reference::Deviation worst =
        each.worst ? each.worst->deviation : reference::Deviation();
    return std::pair(!each.passed(),
                     worst.bound > 0 ? worst.error / worst.bound : 0);
  };
  return rate(next) > rate(known);
}

namespace {
class Steps {
public:
  Steps(const Job &job, WholeProgram &program)
      : job(job), program(program), summary{program} {
    llvm::append_range(parameters, program.getArguments());
    llvm::append_range(parameters, program.getResults());
  }

  Expected<Summary> perform() {
    for (auto step : {&Steps::settleShapes, &Steps::makeTensors, &Steps::place,
                      &Steps::compute, &Steps::benchmark, &Steps::save})
      if (Error error = (this->*step)())
        return error;
    return summary;
  }

private:
  Error settleShapes();
  Error makeTensors();
  Error place();
  Error compute();
  Error observe(const Program &region, const QGemmTensor *operands);
  Error benchmark();
  Error save();

  Shape getShape(size_t index) const {
    return Shape(
        ArrayRef(tensors[index].shape, parameters[index].type.getRank()));
  }
  int64_t countBytes(size_t index) const {
    return ShapedType::getNumElements(getShape(index)) *
           getElementBytes(parameters[index]);
  }

  const Job &job;
  WholeProgram &program;
  Summary summary;
  Inputs inputs;
  /// For each argument.
  SmallVector<const StoredTensor *> given;
  /// The arguments, and then the results.
  SmallVector<Parameter> parameters;
  std::vector<QGemmTensor> tensors;
  /// The same in the target's memory, which on a GPU is `buffers`.
  std::vector<QGemmTensor> placed;
  std::vector<DeviceBuffer> buffers;
  SmallVector<Matrix> memory;
  double operations = 0;
};
} // namespace

Error Steps::settleShapes() {
  for (const Parameter &parameter : parameters)
    if (getDtype(parameter).empty())
      return fail("'{0}' is {1}, which a safetensors file cannot hold",
                  parameter.name, parameter.type);
  ArrayRef<Parameter> arguments = program.getArguments();
  if (Error error = Inputs::open(job.inputs).moveInto(inputs))
    return error;
  if (Error error = inputs.findAll(arguments, job.bindings).moveInto(given))
    return error;
  SmallVector<std::optional<Shape>> known;
  for (auto [argument, tensor] : llvm::zip_equal(arguments, given)) {
    if (Error error = tensor ? checkFit(*tensor, argument) : Error::success())
      return error;
    known.push_back(tensor ? std::optional(tensor->shape) : std::nullopt);
  }
  Expected<Sizes> sizes = resolveSizes(arguments, known, job.dims);
  if (!sizes)
    return sizes.takeError();
  printNotes(*sizes, arguments, known, !job.inputs.empty());
  summary.sizes = sizes->named;
  llvm::transform(sizes->shapes, std::back_inserter(tensors), describe);
  tensors.resize(parameters.size());
  QGemmCall call{.tensors = tensors.data(), .isQuery = 1};
  if (Error error = program.call(call))
    return error;
  double bytes = 0;
  for (size_t index : llvm::seq(parameters.size())) {
    bytes += static_cast<double>(countBytes(index));
    if (index >= arguments.size())
      tensors[index] =
          describe(summary.resultShapes.emplace_back(getShape(index)));
  }
  return checkAvailable(bytes);
}

Error Steps::makeTensors() {
  for (auto [index, parameter, tensor] : llvm::enumerate(parameters, tensors)) {
    const StoredTensor *stored = index < given.size() ? given[index] : nullptr;
    if (stored && llvm::isAddrAligned(llvm::Align(getElementBytes(parameter)),
                                      stored->bytes.data())) {
      tensor.data = const_cast<char *>(stored->bytes.data());
      continue;
    }
    Expected<Matrix> bytes =
        Matrix::allocate({Element::Kind::Integer, 8}, {1, countBytes(index)});
    if (!bytes)
      return bytes.takeError();
    tensor.data = memory.emplace_back(*bytes).getData();
    if (stored)
      llvm::copy(stored->bytes, static_cast<char *>(tensor.data));
    else if (index < given.size())
      fillTensor(tensor, program.getFunction().getArgument(index),
                 parameter.name, job.seed);
  }
  return Error::success();
}

Error Steps::place() {
  placed = tensors;
  if (!program.runsOnGpu())
    return Error::success();
  for (auto [index, tensor] : llvm::enumerate(placed)) {
    Expected<DeviceBuffer> buffer =
        DeviceBuffer::allocate(*program.getDevice(), countBytes(index));
    if (!buffer)
      return buffer.takeError();
    if (Error error = buffer->copyFromHost(tensor.data))
      return error;
    tensor.data = buffers.emplace_back(std::move(*buffer)).data();
  }
  return Error::success();
}

Error Steps::observe(const Program &region, const QGemmTensor *operands) {
  func::FuncOp function = region.getFunction();
  auto products = reference::measureProducts(function, operands);
  if (!products)
    return products.takeError();
  for (const reference::ProductSize &product : *products)
    operations += 2 * static_cast<double>(product.rows * product.columns) *
                  static_cast<double>(product.length);
  if (!job.checks)
    return Error::success();
  auto comparisons = reference::check(
      function, operands,
      region.runsGpuCode() ? reference::Fp8Sums::OnTensorCores : job.fp8Sums);
  if (!comparisons)
    return comparisons.takeError();
  for (auto [result, comparison] :
       llvm::zip_equal(region.getResults(), *comparisons)) {
    std::string name = (function.getName() + "." + result.name).str();
    RegionCheck &check =
        summary.regionChecks->try_emplace(name, RegionCheck{result, comparison})
            .first->second;
    ++check.calls;
    if (isWorse(comparison, check.worst))
      check.worst = comparison;
  }
  return Error::success();
}

Error Steps::compute() {
  if (job.checks)
    summary.regionChecks.emplace();
  if (job.checks || job.benchmarks)
    program.observer = [&](const Program &region, const QGemmTensor *operands) {
      return observe(region, operands);
    };
  QGemmCall call{.tensors = placed.data()};
  Error error = program.call(call);
  program.observer = nullptr;
  if (!error && program.runsOnGpu())
    error = program.getDevice()->synchronize();
  for (size_t i = given.size(); i < buffers.size() && !error; ++i)
    error = buffers[i].copyToHost(tensors[i].data);
  return error;
}

Error Steps::benchmark() {
  if (!job.benchmarks || !summary.passed())
    return Error::success();
  Benchmark &benchmark = summary.benchmark.emplace();
  benchmark.operations = operations;
  for (size_t index : llvm::seq(tensors.size()))
    benchmark.bytes += static_cast<double>(countBytes(index));
  QGemmCall call{.tensors = placed.data()};
  return timeBatches([&](int64_t count) {
           auto launch = [&] {
             return timeCalls(program, call, count).takeError();
           };
           return program.runsOnGpu() ? program.getDevice()->time(launch)
                                      : timeCalls(program, call, count);
         })
      .moveInto(benchmark.timing);
}

Error Steps::save() {
  SmallVector<StoredTensor> stored;
  for (auto [index, parameter] : llvm::enumerate(parameters))
    stored.push_back(toStored(parameter, getShape(index), tensors[index].data));
  return saveTensors(job.argumentsOutput, job.output, stored, given.size());
}

Expected<Summary> Job::performWhole(WholeProgram &program) const {
  return Steps(*this, program).perform();
}
