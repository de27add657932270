#include "qgemm/Runner/Job.h"

#include "Fill.h"
#include "Inputs.h"
#include "Launched.h"
#include "Sizes.h"
#include "qgemm/Jit/LaunchLog.h"
#include "qgemm/Reference/Interpreter.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::run;

namespace {
class Steps {
public:
  Steps(const Job &job, const Program &program)
      : job(job), program(program), function(program.getFunction()),
        summary{program} {}

  Expected<Summary> perform();
  Error withOperands(function_ref<Error(const Job::Operands &)> use);

private:
  Error checkSignature() const;
  Error settleShapes();
  Error measureProducts();
  Error checkMemory() const;
  Error seed(const Matrix &matrix, size_t index) const;
  Error makeArguments();
  Error allocateResults();
  Error computeResults();
  Error loadResults();
  Error save() const;
  Error check();
  Error benchmark();

  const Job &job;
  const Program &program;
  func::FuncOp function;
  Summary summary;

  Inputs inputs, saved;
  SmallVector<std::optional<Matrix>> given;
  SmallVector<std::optional<Shape>> givenShapes;
  Sizes sizes;
  SmallVector<Extents> shapes;
  Needs needs = {};
  SmallVector<reference::ProductSize> products;
  /// The arguments, and then the results.
  SmallVector<Matrix> matrices;
  std::optional<Invocation> invocation;
};
} // namespace

Error Steps::checkSignature() const {
  for (const Parameter &parameter : llvm::concat<const Parameter>(
           program.getArguments(), program.getResults()))
    if (!Element::get(parameter.type.getElementType()) &&
        !parameter.type.getElementType().isSignlessInteger(32))
      return fail("'{0}' is {1}, but must hold i8, i32, an 8-bit float, f16, "
                  "bf16 or f32",
                  parameter.name, parameter.type);
  return Error::success();
}

Error Steps::settleShapes() {
  if (Error error = checkSignature())
    return error;
  ArrayRef<Parameter> arguments = program.getArguments();
  if (Error error = Inputs::open(job.inputs).moveInto(inputs))
    return error;
  if (Error error =
          inputs.read(arguments, function.getArguments(), job.bindings)
              .moveInto(given))
    return error;
  for (auto [argument, matrix] : llvm::zip_equal(arguments, given))
    givenShapes.push_back(
        matrix ? std::optional(getShape(argument, matrix->getExtents()))
               : std::nullopt);
  if (Error error =
          resolveSizes(arguments, givenShapes, job.dims).moveInto(sizes))
    return error;
  llvm::append_range(shapes,
                     llvm::map_range(sizes.shapes, reference::toExtents));
  for (auto [index, shape] : llvm::enumerate(job.shapes))
    shapes[index] = reference::toExtents(shape);
  if (Error error = query(program, shapes).moveInto(needs))
    return error;
  summary.sizes = sizes.named;
  for (auto [result, shape] :
       llvm::zip_equal(program.getResults(), needs.resultShapes))
    summary.resultShapes.push_back(getShape(result, shape));
  if (Error error = measureProducts())
    return error;
  return checkMemory();
}

Error Steps::measureProducts() {
  Error error = reference::measureProducts(
                    function, describeShapes(program, shapes).data())
                    .moveInto(products);
  // A plain run does not need the reference to know every op.
  if (job.checks || job.benchmarks)
    return error;
  consumeError(std::move(error));
  return Error::success();
}

static bool isReturned(Value value) {
  return llvm::any_of(value.getUsers(), llvm::IsaPred<func::ReturnOp>);
}

Error Steps::checkMemory() const {
  // A value, and two intervals of two ends and a flag.
  constexpr unsigned kCheckerBytesPerElement = 4 + (2 * 9);
  auto wanted = static_cast<double>(needs.workspaceBytes);
  auto add = [&](Extents shape, unsigned bytes) {
    wanted += static_cast<double>(shape[kRow] * shape[kColumn]) *
              static_cast<double>(shape[kLayer]) * bytes;
  };
  for (auto [argument, shape, matrix] :
       llvm::zip_equal(program.getArguments(), shapes, given))
    add(shape, matrix ? 0 : getElement(argument).getBytes());
  for (auto [result, shape] :
       llvm::zip_equal(program.getResults(), needs.resultShapes))
    add(shape, getElement(result).getBytes() +
                   (job.checks ? kCheckerBytesPerElement : 0));
  for (const reference::ProductSize &product : products)
    if (job.checks && !isReturned(product.op->getResult(0)))
      add({product.rows, product.columns, 1}, kCheckerBytesPerElement);
  return checkAvailable(wanted);
}

Error Steps::seed(const Matrix &matrix, size_t index) const {
  const Parameter &argument = program.getArguments()[index];
  Value value = func::FuncOp(function).getArgument(index);
  if (Element::get(argument.type.getElementType())) {
    fill(matrix, findRole(value, products), argument.name, job.seed);
    return Error::success();
  }
  Expected<reference::Room> room = reference::findRoom(
      function, describeShapes(program, shapes).data(), value);
  if (room)
    fillBounds(matrix, *room, argument.name, job.seed);
  return room.takeError();
}

Error Steps::makeArguments() {
  for (auto [index, argument, matrix] :
       llvm::enumerate(program.getArguments(), given)) {
    if (!matrix) {
      if (Error error = allocate(argument, shapes[index]).moveInto(matrix))
        return error;
      if (Error error = seed(*matrix, index))
        return error;
    }
    matrices.push_back(*matrix);
  }
  return Error::success();
}

Error Steps::allocateResults() {
  for (auto [result, shape] :
       llvm::zip_equal(program.getResults(), needs.resultShapes)) {
    Expected<Matrix> matrix = allocate(result, shape);
    if (!matrix)
      return matrix.takeError();
    matrices.push_back(*matrix);
  }
  return Error::success();
}

Error Steps::computeResults() {
  if (Error error = allocateResults())
    return error;
  Expected<Invocation> made =
      Invocation::create(program, matrices, needs.workspaceBytes);
  if (!made)
    return made.takeError();
  LaunchLog log;
  Error error = invocation.emplace(std::move(*made)).run();
  summary.launched = log.getKernels();
  return error;
}

Error Steps::loadResults() {
  SmallVector<std::optional<Matrix>> results;
  if (Error error = Inputs::open(job.savedResults).moveInto(saved))
    return error;
  ValueRange returned = function.front().getTerminator()->getOperands();
  if (Error error =
          saved.read(program.getResults(), returned, {}).moveInto(results))
    return error;
  for (auto [result, matrix] : llvm::zip_equal(program.getResults(), results)) {
    if (!matrix)
      return fail("'{0}' holds no tensor '{1}'", job.savedResults, result.name);
    matrices.push_back(*matrix);
  }
  return Error::success();
}

Error Steps::save() const {
  SmallVector<StoredTensor> stored;
  for (const Parameter &parameter : llvm::concat<const Parameter>(
           program.getArguments(), program.getResults())) {
    const Matrix &matrix = matrices[stored.size()];
    stored.push_back(toStored(
        parameter, getShape(parameter, matrix.getExtents()), matrix.getData()));
  }
  return saveTensors(job.argumentsOutput, job.output, stored, given.size());
}

Error Steps::check() {
  if (!job.checks)
    return Error::success();
  reference::HopperSums sums = job.hopperSums;
  if (program.runsGpuCode() &&
      program.getTargetName() == reference::kHopperTarget) {
    if (Error error = followLaunches(program, summary.launched).moveInto(sums))
      return error;
    for (const std::string &gap : sums.getGaps())
      llvm::WithColor::note() << gap << "; it is checked within bounds\n";
  }
  return reference::check(function, describeMatrices(program, matrices).data(),
                          job.fp8Sums, sums)
      .moveInto(summary.comparisons);
}

Error Steps::benchmark() {
  // The speed of a wrong result means nothing.
  if (!job.benchmarks || !summary.passed())
    return Error::success();
  // Only the rows that are in a group count.
  if (Error error = reference::measureProducts(
                        function, describeMatrices(program, matrices).data())
                        .moveInto(products))
    return error;
  Benchmark &benchmark = summary.benchmark.emplace();
  for (const Matrix &matrix : matrices)
    benchmark.bytes += static_cast<double>(matrix.getBytes());
  for (const reference::ProductSize &product : products)
    benchmark.operations +=
        2 * static_cast<double>(product.rows * product.columns) *
        static_cast<double>(product.length);
  return invocation->time().moveInto(benchmark.timing);
}

Expected<Summary> Steps::perform() {
  if (Error error = settleShapes())
    return error;
  printNotes(sizes, program.getArguments(), givenShapes, !job.inputs.empty());
  if (Error error = makeArguments())
    return error;
  if (Error error = job.savedResults.empty() ? computeResults() : loadResults())
    return error;
  if (Error error = check())
    return error;
  if (Error error = benchmark())
    return error;
  if (Error error = save())
    return error;
  return summary;
}

Error Steps::withOperands(function_ref<Error(const Job::Operands &)> use) {
  for (auto step :
       {&Steps::settleShapes, &Steps::makeArguments, &Steps::allocateResults})
    if (Error error = (this->*step)())
      return error;
  return use({matrices, products});
}

Error Job::withOperands(const Program &program,
                        function_ref<Error(const Operands &)> use) const {
  Job checked = *this;
  checked.checks = true;
  return Steps(checked, program).withOperands(use);
}

Expected<Summary> Job::perform(const Program &program) const {
  return Steps(*this, program).perform();
}
