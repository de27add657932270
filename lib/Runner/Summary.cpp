#include "qgemm/Runner/Summary.h"

#include "qgemm/Compile/Report.h"
#include "llvm/Support/Format.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::run;
using llvm::format;
using reference::Comparison;
namespace json = llvm::json;

bool Summary::passed() const {
  if (regionChecks)
    return llvm::all_of(*regionChecks, [](const auto &each) {
      return each.second.worst.passed();
    });
  return !comparisons ||
         llvm::all_of(*comparisons, std::mem_fn(&Comparison::passed));
}

static SmallVector<int64_t, 3> getPosition(const Comparison::Sample &sample,
                                           const Parameter &result) {
  SmallVector<int64_t, 3> position = {sample.position[kRow],
                                      sample.position[kColumn]};
  if (result.type.getRank() == 3)
    position.insert(position.begin(), sample.layer);
  return position;
}

static void printComparison(raw_ostream &stream, const Comparison &comparison,
                            const Parameter &result) {
  int64_t elements = comparison.elements;
  if (comparison.wrongElements != 0)
    stream << "FAILED, " << comparison.wrongElements << " of " << elements
           << " elements are wrong\n";
  else if (!comparison.passed())
    stream << "FAILED, the Frobenius error is too large\n";
  else
    stream << "passed, " << elements << " elements are "
           << (comparison.isExact ? "bit-exact" : "within their bounds")
           << '\n';
  if (comparison.unboundedElements != 0)
    stream << "  " << comparison.unboundedElements
           << " of them have no finite bound, so any value passes\n";
  if (!comparison.worst)
    return;
  const Comparison::Sample &worst = *comparison.worst;
  stream << "  worst element " << spell(getPosition(worst, result))
         << format(": found %.9g, wanted %.9g", worst.found, worst.wanted);
  if (!comparison.isExact)
    stream << format(", error %.3g, bound %.3g\n", worst.deviation.error,
                     worst.deviation.bound)
           << format("  Frobenius error %.3g, bound %.3g",
                     comparison.frobenius.error, comparison.frobenius.bound);
  stream << '\n';
}

/// As `12.3 GB/s`.
static void printScaled(raw_ostream &stream, double value, StringRef unit) {
  constexpr std::array kPrefixes = {"n", "u", "m", "", "k", "M", "G", "T"};
  size_t index = 0;
  for (value *= 1e9; value >= 1000 && index + 1 < kPrefixes.size(); ++index)
    value /= 1000;
  stream << format("%.4g ", value) << (value == 0 ? "" : kPrefixes[index])
         << unit;
}

static void printBenchmark(raw_ostream &stream, const Benchmark &benchmark) {
  double seconds = benchmark.timing.seconds;
  stream << "benchmark: ";
  printScaled(stream, seconds, "s, ");
  if (benchmark.operations != 0)
    printScaled(stream, benchmark.operations / seconds, "OP/s, ");
  printScaled(stream, benchmark.bytes / seconds, "B/s");
  stream << " (median over " << benchmark.timing.calls << " calls)\n";
}

static json::Array describeKernels(const Summary &summary) {
  json::Array kernels = summary.program.getReport();
  for (int32_t index : summary.launched)
    (*kernels[index].getAsObject())["launched"] = true;
  return kernels;
}

void Summary::printText(raw_ostream &stream) const {
  stream << program.getFunction().getName() << " on "
         << program.getTargetName();
  if (const Device *device = program.getDevice())
    stream << " (" << device->getName() << ')';
  for (const auto &[name, size] : sizes)
    stream << ", " << name << '=' << size;
  stream << '\n';
  if (explains && program.getReport().empty())
    stream << "no kernel was compiled\n";
  if (explains)
    printReport(stream, describeKernels(*this));
  for (auto [index, result, shape] :
       llvm::enumerate(program.getResults(), resultShapes)) {
    stream << "result " << result.name << ": " << result.type.clone(shape)
           << '\n';
    if (comparisons) {
      stream << "check " << result.name << ": ";
      printComparison(stream, (*comparisons)[index], result);
    }
  }
  if (regionChecks && regionChecks->empty())
    stream << "check: no op of qgemm's has run, so nothing is checked\n";
  if (regionChecks)
    for (const auto &[name, check] : *regionChecks) {
      stream << "check " << name << ", the worst of " << check.calls
             << (check.calls == 1 ? " call: " : " calls: ");
      printComparison(stream, check.worst, check.result);
    }
  if (benchmark)
    printBenchmark(stream, *benchmark);
}

/// JSON has no numbers for NaN and infinity.
static json::Value toJson(double number) {
  if (std::isfinite(number))
    return number;
  if (std::isnan(number))
    return "nan";
  return number > 0 ? "inf" : "-inf";
}

/// A name in the IR may hold any bytes.
static json::Value toJson(StringRef text) {
  return json::isUTF8(text) ? text.str() : json::fixUTF8(text);
}

static json::Object toJson(const Comparison &comparison,
                           const Parameter &result) {
  json::Object object{{"passed", comparison.passed()},
                      {"exact", comparison.isExact},
                      {"wrong_elements", comparison.wrongElements}};
  if (const std::optional<Comparison::Sample> &worst = comparison.worst) {
    json::Object sample{{"position", json::Array(getPosition(*worst, result))},
                        {"found", toJson(worst->found)},
                        {"wanted", toJson(worst->wanted)}};
    if (!comparison.isExact) {
      sample["error"] = toJson(worst->deviation.error);
      sample["bound"] = toJson(worst->deviation.bound);
    }
    object["worst"] = std::move(sample);
  }
  if (comparison.unboundedElements != 0)
    object["unbounded_elements"] = comparison.unboundedElements;
  if (!comparison.isExact)
    object["frobenius"] =
        json::Object{{"error", toJson(comparison.frobenius.error)},
                     {"bound", toJson(comparison.frobenius.bound)}};
  return object;
}

static json::Object toJson(const Benchmark &benchmark) {
  double seconds = benchmark.timing.seconds;
  return json::Object{
      {"seconds", seconds},
      {"calls", benchmark.timing.calls},
      {"operations_per_second", toJson(benchmark.operations / seconds)},
      {"bytes_per_second", toJson(benchmark.bytes / seconds)}};
}

void Summary::printJson(raw_ostream &stream) const {
  json::Object dims;
  for (const auto &[name, size] : sizes)
    dims[name] = size;
  json::Array results;
  for (auto [index, result, shape] :
       llvm::enumerate(program.getResults(), resultShapes)) {
    json::Object object{
        {"name", toJson(result.name)},
        {"element", llvm::formatv("{0}", result.type.getElementType())},
        {"shape", json::Array(shape)}};
    if (comparisons)
      object["check"] = toJson((*comparisons)[index], result);
    results.push_back(std::move(object));
  }
  json::Object summary{{"entry", toJson(program.getFunction().getName())},
                       {"target", program.getTargetName()},
                       {"dims", std::move(dims)},
                       {"results", std::move(results)}};
  if (const Device *device = program.getDevice())
    summary["device"] = device->getName();
  if (explains)
    summary["kernels"] = describeKernels(*this);
  if (regionChecks) {
    json::Object checks;
    for (const auto &[name, check] : *regionChecks) {
      json::Object object = toJson(check.worst, check.result);
      object["calls"] = check.calls;
      checks[name] = std::move(object);
    }
    summary["region_checks"] = std::move(checks);
  }
  if (comparisons || regionChecks)
    summary["passed"] = passed();
  if (benchmark)
    summary["benchmark"] = toJson(*benchmark);
  stream << llvm::formatv("{0:2}\n", json::Value(std::move(summary)));
}
