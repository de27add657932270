// Fits the cost model's constants to the timings of gpu_schedules.py, by least
// squares on the logarithms, and rewrites CostConstants.def.

#include "Schedule/CostModel.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "qgemm/Dialect/Tile/Transforms/DescribeWork.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Pipelines/Pipelines.h"
#include "qgemm/Pipelines/Stages.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/LineIterator.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Regex.h"

#include <cmath>
#include <map>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;
namespace cl = llvm::cl;

namespace {

struct Timing {
  Schedule schedule;
  double microseconds;
};

/// The timings of one product with one number of rows.
struct Problem {
  const Workload *work;
  int64_t rows;
  std::vector<Timing> timings;
};

struct Constant {
  StringRef name;
  double CostConstants::*field;
};

const Constant kConstants[] = {
#define COST(name, native, decoding) {#name, &CostConstants::name},
#include "Schedule/CostConstants.def"
#undef COST
};

const llvm::ExitOnError check("fit-cost-model: ");

std::unique_ptr<llvm::MemoryBuffer> readFile(StringRef path) {
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    check(llvm::createFileError(path, file.getError()));
  return std::move(*file);
}

class Fitter {
public:
  Fitter(const DialectRegistry &registry, const Architecture &architecture,
         bool isForDecoding)
      : context(registry), architecture(architecture),
        target(llvm::cantFail(lookupTarget(architecture.name))),
        isForDecoding(isForDecoding),
        present(CostConstants::get(isForDecoding)) {}

  void read(StringRef path) {
    auto file = readFile(path);
    for (llvm::line_iterator line(*file); !line.is_at_end(); ++line) {
      llvm::json::Value value = check(llvm::json::parse(*line));
      llvm::json::Path::Root root(path);
      llvm::json::ObjectMapper fields(value, root);
      std::string source, hint;
      std::map<std::string, double> times;
      if (!fields || !fields.map("source", source) ||
          !fields.map("schedule", hint) || !fields.map("microseconds", times))
        check(root.getError());
      const Workload &work = findWork(source);
      Schedule schedule =
          check(scheduleMatmul(work, target, hint)).front().schedule;
      if (takesDecodingConstants(schedule, work) != isForDecoding)
        continue;
      for (const auto &[text, time] : times) {
        int64_t rows = 0;
        if (!llvm::to_integer(text, rows))
          check(llvm::createStringError("'" + text + "' is not a row count"));
        problems.try_emplace({source, rows}, Problem{&work, rows, {}})
            .first->second.timings.push_back({schedule, time});
      }
    }
  }

  /// A pattern search, which needs no derivatives.
  CostConstants fit() const {
    CostConstants best = present;
    double least = getLoss(best);
    for (int halvings : llvm::seq(1, 7)) {
      double factor = std::exp(std::ldexp(1.0, -halvings));
      for (double before = HUGE_VAL; least < before * (1 - 1e-3);) {
        before = least;
        for (const Constant &constant : kConstants) {
          for (double change : {factor, 1 / factor}) {
            CostConstants trial = best;
            trial.*constant.field *= change;
            if (double loss = getLoss(trial); loss < least)
              std::tie(best, least) = std::pair(trial, loss);
          }
        }
      }
    }
    return best;
  }

  /// The error, and what the model's choice loses to the best timed schedule.
  void report(StringRef title, const CostConstants &constants,
              bool listsProblems) const {
    double total = 0, worst = 0;
    for (const Problem &problem : llvm::make_second_range(problems)) {
      const Timing &choice =
          std::ranges::min(problem.timings, {}, [&](const Timing &each) {
            return estimate(problem, each, constants);
          });
      const Timing &best =
          std::ranges::min(problem.timings, {}, &Timing::microseconds);
      double loss = std::log(choice.microseconds / best.microseconds);
      total += loss;
      worst = std::max(worst, loss);
      if (listsProblems)
        llvm::outs() << llvm::formatv(
            "{0:P1} with {1} rows of {2}\n  chosen {3}\n  best   {4}\n",
            std::expm1(loss), problem.rows, problem.work->product.str(),
            choice.schedule.str(), best.schedule.str());
    }
    llvm::outs() << llvm::formatv(
        "{0}: the error is {1:P1}. Choices lose {2:P1}, and at most {3:P1}\n",
        title, std::sqrt(getError(constants)),
        std::expm1(total / static_cast<double>(problems.size())),
        std::expm1(worst));
  }

  bool isEmpty() const { return problems.empty(); }

private:
  const Workload &findWork(const std::string &source) {
    if (auto entry = workloads.find(source); entry != workloads.end())
      return entry->second;
    OwningOpRef<ModuleOp> &module =
        modules.emplace_back(parseSourceString<ModuleOp>(source, &context));
    PassManager manager(&context);
    buildGraphPipeline(manager, target);
    if (!module || failed(manager.run(*module)))
      check(llvm::createStringError("a source does not compile"));
    SmallVector<KernelOp> kernels = collect<KernelOp>(*module);
    if (kernels.size() != 1 || kernels[0].getOps<ScaledDotOp>().empty())
      check(llvm::createStringError("a source is not one product's kernel"));
    return workloads.emplace(source, describeWork(kernels[0])).first->second;
  }

  double estimate(const Problem &problem, const Timing &timing,
                  const CostConstants &constants) const {
    return CostModel(timing.schedule, *problem.work, architecture, constants)
        .estimateTime(problem.rows);
  }

  /// The mean square error. Schedules count less the further they are behind,
  /// and an error that all of a problem's share counts little.
  double getError(const CostConstants &constants) const {
    constexpr double kShareIgnored = 0.9;
    double total = 0, totalWeight = 0;
    for (const Problem &problem : llvm::make_second_range(problems)) {
      double best = std::ranges::min(problem.timings, {}, &Timing::microseconds)
                        .microseconds;
      double weights = 0, sum = 0, squares = 0;
      for (const Timing &each : problem.timings) {
        double weight = std::pow(best / each.microseconds, 3);
        double error =
            std::log(estimate(problem, each, constants) / each.microseconds);
        weights += weight;
        sum += weight * error;
        squares += weight * error * error;
      }
      total += squares - kShareIgnored * sum * sum / weights;
      totalWeight += weights;
    }
    return total / totalWeight;
  }

  /// Constants on which the timings say little stay near their present values.
  double getLoss(const CostConstants &constants) const {
    constexpr double kPull = 2e-5;
    double loss = getError(constants);
    for (const auto &[name, field] : kConstants)
      if (present.*field != 0)
        loss +=
            kPull * std::pow(std::log(constants.*field / present.*field), 2);
    return loss;
  }

  MLIRContext context;
  const Architecture &architecture;
  const Target &target;
  bool isForDecoding;
  CostConstants present;
  std::vector<OwningOpRef<ModuleOp>> modules;
  std::map<std::string, Workload> workloads;
  std::map<std::pair<std::string, int64_t>, Problem> problems;
};

void rewrite(StringRef path, const CostConstants &native,
             const CostConstants &decoding) {
  std::string text = readFile(path)->getBuffer().str();
  for (const auto &[name, field] : kConstants)
    text = llvm::Regex(("COST\\(" + name + ", [^)]*\\)").str())
               .sub(llvm::formatv("COST({0}, {1}, {2})", name,
                                  llvm::format("%.5g", native.*field),
                                  llvm::format("%.3g", decoding.*field))
                        .str(),
                    text);
  check(llvm::writeToOutput(path, [&](raw_ostream &file) {
    file << text;
    return llvm::Error::success();
  }));
}

} // namespace

int main(int argc, char **argv) {
  cl::list<std::string> paths(cl::Positional, cl::OneOrMore,
                              cl::desc("<timings>"));
  cl::opt<bool> isNative("native",
                         cl::desc("Fit the kernels that decode nothing"));
  cl::opt<std::string> file("rewrite", cl::desc("The CostConstants.def"));
  cl::opt<double> bandwidth(
      "bandwidth", cl::desc("Of a copy in TB/s, if the card was not an H100"));
  cl::opt<bool> lists("list", cl::desc("Show the choice for each product"));
  cl::ParseCommandLineOptions(argc, argv, "Fits the GPU's cost model\n");

  DialectRegistry registry;
  registerDialects(registry);
  const Architecture &hopper =
      *llvm::find_if(getArchitectures(), std::mem_fn(&Architecture::hasWgmma));
  Architecture timed = hopper;
  if (bandwidth > 0)
    timed.card.dramBytesPerUs = bandwidth * 1e6;
  Fitter fitter(registry, timed, !isNative);
  for (const std::string &path : paths)
    fitter.read(path);
  if (fitter.isEmpty())
    check(llvm::createStringError("there are no timings"));
  std::array sets = {CostConstants::get(false), CostConstants::get(true)};
  CostConstants &constants = sets[!isNative];
  fitter.report("Before", constants, false);
  constants = fitter.fit();
  fitter.report("After", constants, lists);
  if (!file.empty())
    rewrite(file, sets[0], sets[1]);
}
