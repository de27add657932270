// qgemm-run: compiles a function, runs it, and checks and times the result.

#include "Tool.h"
#include "qgemm/Driver/Drivers.h"
#include "qgemm/Runner/WholeProgram.h"
#include "qgemm/Simulator/Simulator.h"
#include "qgemm/Tuning/Tuner.h"
#include "llvm/Support/CommandLine.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::run;
namespace cl = llvm::cl;

namespace {
struct Options {
  cl::OptionCategory category{"Options"};
  InputFlags input{category};
  cl::opt<std::string> target{
      "target", cl::init("auto"), cl::value_desc("name"), cl::cat(category),
      cl::desc("auto (the default), reference, reference:sm_90a, cpu, cuda, or "
               "a target such as "
               "avx2 or sm_90a")};
  cl::list<std::string> dims{"dim", cl::value_desc("NAME=SIZE"),
                             cl::desc("Set a size that qgemm.dims names"),
                             cl::cat(category)};
  cl::opt<uint64_t> seed{"seed", cl::value_desc("number"), cl::cat(category),
                         cl::desc("For the arguments that no input holds")};
  cl::list<std::string> inputs{
      "input", cl::value_desc("file"), cl::cat(category),
      cl::desc("A safetensors file to take arguments from, by name")};
  cl::list<std::string> bindings{
      "bind", cl::value_desc("ARG=TENSOR"), cl::cat(category),
      cl::desc("Take an argument from a tensor with another name")};
  cl::opt<std::string> output{"output", cl::value_desc("file"),
                              cl::desc("Write the results as safetensors"),
                              cl::cat(category)};
  cl::opt<bool> check{"check", cl::cat(category),
                      cl::desc("Compare every element with the reference")};
  cl::opt<bool> benchmark{"benchmark", cl::cat(category),
                          cl::desc("Print time, rate and bytes per second")};
  cl::opt<int> threads{
      "threads", cl::value_desc("count"), cl::cat(category),
      cl::desc("The most CPU threads to use; one per core by default")};
  cl::opt<std::string> schedule{
      "schedule", cl::value_desc("text"), cl::cat(category),
      cl::desc("A schedule for every matmul, as --explain prints it")};
  cl::opt<bool> tune{
      "tune", cl::cat(category),
      cl::desc("First find the fastest schedules for these sizes, and store "
               "them in the tuning file")};
  cl::opt<bool> explain{"explain", cl::desc("Describe each kernel"),
                        cl::cat(category)};
  cl::opt<bool> json{"json", cl::desc("Print one JSON object instead of text"),
                     cl::cat(category)};
  cl::opt<bool> simulate{
      "simulate", cl::cat(category),
      cl::desc("Run a GPU target's PTX on this CPU, and report its faults")};
  cl::opt<std::string> ptx{
      "ptx", cl::value_desc("file"), cl::cat(category),
      cl::desc("Simulate this edited output of qgemm-compile instead")};

  cl::opt<bool> emulate{
      "emulate", cl::Hidden, cl::cat(category),
      cl::desc("Run any target on this CPU: a GPU as by --simulate, and a CPU "
               "with stand-ins for its instructions")};
  cl::opt<std::string> saveArguments{
      "save-arguments", cl::value_desc("file"), cl::cat(category),
      cl::desc("Write the arguments as safetensors, seeded ones included")};
  cl::opt<std::string> results{
      "results", cl::value_desc("file"), cl::cat(category),
      cl::desc("Run nothing, and check the results that the target left in "
               "this file")};
};
} // namespace

static Error checkUsage(const Options &options) {
  if (options.threads < 0)
    return fail("--threads is {0}, but must not be negative",
                options.threads.getValue());
  if (options.output.getNumOccurrences() &&
      (options.output.empty() || options.output == "-"))
    return fail("--output must name a file");
  if (!options.results.empty() && (!options.check || options.benchmark))
    return fail("--results needs --check, and leaves nothing to benchmark");
  if (!options.results.empty() &&
      (!options.input.weights.empty() || options.input.quantizesActivations))
    return fail("--results takes the function as it is, so it excludes "
                "--weights and --quantize-activations");
  if (options.tune && (!options.schedule.empty() || options.emulate ||
                       !options.results.empty()))
    return fail("--tune chooses schedules by running them, so it excludes "
                "--schedule, --emulate and --results");
  if (options.simulate && (options.benchmark || options.tune ||
                           options.emulate || !options.results.empty()))
    return fail("--simulate excludes --benchmark, --tune, --emulate and "
                "--results");
  if (!options.ptx.empty() && !options.simulate)
    return fail("--ptx needs --simulate");
  return Error::success();
}

/// Tells the check what made the results.
static Error describeSums(const Options &options, const Program &program,
                          Job &job) {
  bool isSaved = !options.results.empty(), isGpu = program.runsGpuCode();
  if (options.target == reference::kHopperReference) {
    isGpu = true;
    // Its own results are judged by bounds, which shows what Hopper loses.
    if (isSaved)
      if (Error error = reference::HopperSums::plan(program.getFunction(),
                                                    options.schedule)
                            .moveInto(job.hopperSums))
        return error;
  } else if (isSaved && options.target.getNumOccurrences()) {
    Expected<const Target &> target = lookupTarget(options.target);
    if (!target)
      return target.takeError();
    isGpu = target->isGpu();
  }
  job.fp8Sums =
      isGpu ? reference::Fp8Sums::OnTensorCores : reference::Fp8Sums::InF32;
  return Error::success();
}

/// Replaces `program` with one that has the winners.
static Error tune(llvm::MemoryBufferRef source, const CompileOptions &options,
                  const Job &job, std::unique_ptr<Program> &program) {
  auto show = [](const std::string &line) -> Error {
    llvm::errs() << line << '\n';
    return Error::success();
  };
  Expected<int64_t> count = Tuner{source, options, show}.tune(*program, job);
  if (!count)
    return count.takeError();
  if (*count == 0)
    return fail("the function has no product that can be tuned on {0}",
                program->getTargetName());
  return Program::compile(source, options).moveInto(program);
}

/// Prints the summary, and says whether every check passed.
static Expected<bool> report(const Options &options,
                             Expected<Summary> summary) {
  if (!summary)
    return summary.takeError();
  summary->explains = options.explain;
  if (Error error = writeOutput("-", [&](raw_ostream &stream) {
        if (options.json)
          summary->printJson(stream);
        else
          summary->printText(stream);
      }))
    return error;
  return summary->passed();
}

static Expected<bool> runWholeProgram(const Options &options,
                                      std::unique_ptr<Source> source,
                                      const CompileOptions &compilation,
                                      Job job) {
  if (options.tune)
    return fail("--tune needs a function whose ops all go into kernels");
  auto program = WholeProgram::compile(std::move(source), compilation);
  if (!program)
    return program.takeError();
  printWarnings((*program)->getWarnings());
  job.fp8Sums = options.target == reference::kHopperReference
                    ? reference::Fp8Sums::OnTensorCores
                    : reference::Fp8Sums::InF32;
  return report(options, job.performWhole(**program));
}

/// Whether every check passed.
static Expected<bool> compileAndRun(const Options &options) {
  if (Error error = checkUsage(options))
    return error;
  qgemmSetNumThreads(options.threads);

  Expected<Loaded> loaded =
      options.input.load(/*isVerbatim=*/!options.results.empty());
  if (!loaded)
    return loaded.takeError();
  // Saved results need no compiler.
  bool keepsTarget =
      options.results.empty() || options.target == reference::kHopperReference;
  CompileOptions compilation{.entry = options.input.entry,
                             .target = keepsTarget ? options.target.getValue()
                                                   : "reference",
                             .schedule = options.schedule,
                             .emulate = options.emulate};
  if (options.simulate)
    compilation.simulation = {.seed = options.seed};
  if (!options.ptx.empty()) {
    auto ptx = readInput(options.ptx);
    if (!ptx)
      return ptx.takeError();
    compilation.simulation->ptx = (*ptx)->getBuffer();
  }
  Job job{.dims = {options.dims.begin(), options.dims.end()},
          .inputs = {options.inputs.begin(), options.inputs.end()},
          .bindings = {options.bindings.begin(), options.bindings.end()},
          .seed = options.seed,
          .output = options.output,
          .argumentsOutput = options.saveArguments,
          .savedResults = options.results,
          .checks = options.check,
          .benchmarks = options.benchmark};
  if (loaded->wholeProgram)
    return runWholeProgram(options, std::move(loaded->wholeProgram),
                           compilation, job);

  llvm::MemoryBufferRef source = *loaded->text;
  std::unique_ptr<Program> program;
  if (Error error = Program::compile(source, compilation).moveInto(program))
    return error;
  if (Error error = describeSums(options, *program, job))
    return error;
  if (options.tune)
    if (Error error = tune(source, compilation, job, program))
      return error;
  printWarnings(program->getWarnings());
  return report(options, job.perform(*program));
}

int qgemm::runMain(int argc, char **argv) {
  Options options;
  cl::HideUnrelatedOptions(options.category);
  if (!parseCommandLine(argc, argv,
                        "Runs a function of qgemm's IR, or of a front end's\n"))
    return kExitBadInput;
  Expected<bool> passed = compileAndRun(options);
  if (!passed) {
    bool isFault = passed.errorIsA<simulator::Fault>();
    int status = toExitStatus(passed.takeError());
    return isFault ? kExitCheckFailed : status;
  }
  return *passed ? kExitSuccess : kExitCheckFailed;
}
