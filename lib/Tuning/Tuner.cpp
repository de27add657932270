// Products are tuned one at a time, by timing the whole function while the
// others keep one schedule each.

#include "qgemm/Tuning/Tuner.h"

#include "Trial.h"
#include "mlir/IR/IRMapping.h"
#include "qgemm/Compile/TuningFile.h"
#include "qgemm/Pipelines/Stages.h"
#include "qgemm/Support/Limits.h"
#include "llvm/Support/ThreadPool.h"

#include <limits>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::run;
using llvm::formatv;

/// A smaller gain over the untuned choice may be noise.
static constexpr double kLeastGain = 1.02;
/// The untuned choice and this many of the fastest are timed again, in turns.
static constexpr size_t kFinalists = 3;
static constexpr int kFinalRounds = 3;

namespace {
struct Candidate {
  TunedSchedule entry;
  std::unique_ptr<Program> program;
  /// Why it is out of the contest, if it is.
  std::string fault;
  double seconds = std::numeric_limits<double>::infinity();
};

/// The tuning of one product.
class Contest {
public:
  Contest(const Tuner &tuner, Trial &trial, const Tuning &entries)
      : tuner(tuner), trial(trial) {
    for (const TunedSchedule &entry : entries)
      candidates.push_back({entry});
  }

  /// `others` has a schedule for each other product.
  Expected<TunedSchedule> run(const Tuning &others);

private:
  void compile(Candidate &candidate, Tuning pinned) const;
  Error qualify(Candidate &candidate);
  Error time(Candidate &candidate);
  Expected<const Candidate &> runFinal();

  const Tuner &tuner;
  Trial &trial;
  /// The first is the untuned choice.
  std::vector<Candidate> candidates;
};
} // namespace

/// The rows by which a call chooses its schedule: those of an average group.
static int64_t countRows(const reference::ProductSize &product,
                         ArrayRef<Matrix> arguments) {
  auto op = product.op->getParentOfType<GroupedOp>();
  if (!op)
    return product.rows;
  int64_t groups = op.getBounds().getType().getDimSize(0);
  if (auto bounds = dyn_cast<BlockArgument>(op.getBounds());
      bounds && isa<func::FuncOp>(bounds.getOwner()->getParentOp()))
    groups = arguments[bounds.getArgNumber()].getExtents()[kColumn];
  return groups > 0 ? llvm::divideCeilSigned(product.rows, groups) : 0;
}

/// The candidates for each product, without repeats.
static Expected<std::vector<Tuning>> survey(const Program &program,
                                            const Job::Operands &operands) {
  IRMapping copies;
  OwningOpRef<ModuleOp> module =
      ModuleOp::create(program.getFunction().getLoc());
  module->push_back(program.getFunction()->clone(copies));
  for (const reference::ProductSize &product : operands.products)
    copies.lookup(product.op)
        ->setAttr(kSurveyAttr, Builder(*module).getI64IntegerAttr(
                                   countRows(product, operands.matrices)));
  auto manager = PassManager::on<ModuleOp>(module->getContext());
  buildTilePipeline(manager, cantFail(lookupTarget(program.getTargetName())));
  if (failed(manager.run(*module)))
    return fail("the function's candidates cannot be listed");

  std::vector<Tuning> lists;
  if (auto texts = module.get()->getAttrOfType<ArrayAttr>(kCandidatesAttr))
    for (StringAttr text : llvm::SetVector<StringAttr>(
             llvm::from_range, texts.getAsRange<StringAttr>()))
      lists.push_back(cantFail(parseTuning(text)));
  llvm::erase_if(lists, std::mem_fn(&Tuning::empty));
  return lists;
}

void Contest::compile(Candidate &candidate, Tuning pinned) const {
  llvm::erase_if(pinned, [&](const TunedSchedule &other) {
    return other.getProductKey() == candidate.entry.getProductKey();
  });
  pinned.push_back(candidate.entry);
  // No schedule for other rows needs compiling then.
  for (TunedSchedule &entry : pinned) {
    entry.minRows = 1;
    entry.maxRows = kMaxSize;
  }
  CompileOptions options = tuner.options;
  options.tuning = printTuning(pinned);
  options.usesCache = false;
  candidate.fault = toString(
      Program::compile(tuner.text, options).moveInto(candidate.program));
}

Error Contest::time(Candidate &candidate) {
  Expected<double> seconds = trial.time(*candidate.program);
  if (seconds)
    candidate.seconds = std::min(candidate.seconds, *seconds);
  return seconds.takeError();
}

Error Contest::qualify(Candidate &candidate) {
  if (!candidate.fault.empty())
    return Error::success();
  Expected<bool> isRight = trial.check(*candidate.program);
  if (!isRight)
    return isRight.takeError();
  if (*isRight)
    return time(candidate);
  candidate.fault = "its result is wrong";
  return Error::success();
}

Expected<const Candidate &> Contest::runFinal() {
  Candidate &untuned = candidates.front();
  SmallVector<Candidate *> finalists;
  for (Candidate &candidate : candidates)
    if (candidate.fault.empty())
      finalists.push_back(&candidate);
  if (finalists.empty())
    return fail("no candidate gave the right result");
  auto isFaster = [](const Candidate *lhs, const Candidate *rhs) {
    return lhs->seconds < rhs->seconds;
  };
  llvm::sort(finalists, isFaster);
  finalists.truncate(std::min(finalists.size(), kFinalists));
  if (untuned.fault.empty() && !llvm::is_contained(finalists, &untuned))
    finalists.push_back(&untuned);
  for (int round = 0; round < kFinalRounds; ++round)
    for (Candidate *finalist : finalists)
      if (Error error = time(*finalist))
        return error;
  const Candidate &best = **llvm::min_element(finalists, isFaster);
  return best.seconds * kLeastGain < untuned.seconds ? best : untuned;
}

Expected<TunedSchedule> Contest::run(const Tuning &others) {
  const TunedSchedule &key = candidates.front().entry;
  if (Error error = tuner.show(formatv(
          "tuning {0}, {1}, N={2}, K={3}, on {4}: compiling {5} candidates",
          key.product, key.describeRows(), key.n, key.k, key.target,
          candidates.size())))
    return error;
  llvm::DefaultThreadPool pool;
  for (Candidate &candidate : candidates)
    pool.async([&] { compile(candidate, others); });
  pool.wait();

  for (auto [index, candidate] : llvm::enumerate(candidates)) {
    if (Error error = qualify(candidate))
      return fail("while trying {0}: {1}", candidate.entry.schedule,
                  toString(std::move(error)));
    std::string outcome =
        candidate.fault.empty()
            ? formatv("{0,9:f1} us", candidate.seconds * 1e6).str()
            : "rejected, because " + candidate.fault + ":";
    if (Error error = tuner.show(formatv("  {0,2}/{1} {2} {3}", index + 1,
                                         candidates.size(), outcome,
                                         candidate.entry.schedule)))
      return error;
  }
  Expected<const Candidate &> winner = runFinal();
  if (!winner)
    return winner.takeError();
  const Candidate &untuned = candidates.front();
  std::string gain = untuned.fault.empty()
                         ? formatv(", {0:f2}x the untuned speed",
                                   untuned.seconds / winner->seconds)
                               .str()
                         : "";
  if (Error error =
          tuner.show(formatv("  best: {0:f1} us{1}: {2}", winner->seconds * 1e6,
                             gain, winner->entry.schedule)))
    return error;
  return winner->entry;
}

static Expected<int64_t> tuneEach(const Tuner &tuner, const Program &program,
                                  const Job::Operands &operands, Trial &trial) {
  size_t earlierWarnings = program.getWarnings().size();
  std::vector<Tuning> lists;
  if (Error error = survey(program, operands).moveInto(lists))
    return error;
  for (const std::string &warning :
       program.getWarnings().drop_front(earlierWarnings))
    if (Error error = tuner.show(warning))
      return error;

  TuningFile file;
  Tuning best;
  for (const Tuning &list : lists)
    best.push_back(list.front());
  for (auto [list, winner] : llvm::zip_equal(lists, best)) {
    if (Error error = file.prepare())
      return error;
    if (Error error = Contest(tuner, trial, list).run(best).moveInto(winner))
      return error;
    if (Error error = file.add(winner))
      return error;
    if (Error error = tuner.show("  stored in " + file.getPath()))
      return error;
  }
  return std::ssize(lists);
}

Expected<int64_t> Tuner::tune(const Program &program, const Job &job) const {
  int64_t count = 0;
  // The reference has no kernels, and a quantizer needs no operands made.
  auto isProduct = [](const llvm::json::Value &kernel) {
    return kernel.getAsObject()->get("instruction") != nullptr;
  };
  if (llvm::none_of(program.getReport(), isProduct))
    return count;
  if (Error error = job.withOperands(program, [&](const Job::Operands &each) {
        Trial trial(each.matrices, job.fp8Sums);
        return tuneEach(*this, program, each, trial).moveInto(count);
      }))
    return error;
  return count;
}
