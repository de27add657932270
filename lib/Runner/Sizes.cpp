#include "Sizes.h"

#include "qgemm/Support/Limits.h"
#include "llvm/Support/WithColor.h"

#include <sys/resource.h>
#include <unistd.h>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::run;

namespace {
/// What a name can still be. A tensor of `K/128` columns leaves a choice.
struct Span {
  int64_t least = 0, most = kMaxSize;
  /// What last narrowed it, or nothing.
  std::string source;
};
using Spans = std::map<std::string, Span>;
} // namespace

static std::string describe(const Span &span) {
  if (span.least == span.most)
    return std::to_string(span.most);
  return llvm::formatv("from {0} to {1}", span.least, span.most);
}

static Error narrow(Spans &spans, const std::string &name, Span wanted) {
  Span &span = spans[name];
  if (wanted.least > kMaxSize)
    return fail("{0} is {1} by {2}, but must be at most 2^30", name,
                describe(wanted), wanted.source);
  if (wanted.least > span.most || wanted.most < span.least)
    return fail("{0} is {1} by {2}, but {3} by {4}", name, describe(span),
                span.source, describe(wanted), wanted.source);
  if (span.source.empty() || wanted.least > span.least ||
      wanted.most < span.most)
    span = {std::max(span.least, wanted.least),
            std::min(span.most, wanted.most), wanted.source};
  return Error::success();
}

static Error applyFlag(Spans &spans, StringRef flag) {
  auto [name, digits] = flag.split('=');
  int64_t size = 0;
  if (digits.getAsInteger(10, size) || size < 0 || size > kMaxSize)
    return fail("--dim is '{0}', but must be NAME=SIZE with a size from 0 to "
                "2^30",
                flag);
  if (!spans.contains(name.str()))
    return fail(
        "--dim names '{0}', but the arguments' qgemm.dims name {1}", name,
        spans.empty() ? "no size"
                      : llvm::join(llvm::make_first_range(spans), ", "));
  return narrow(spans, name.str(), {size, size, "--dim"});
}

static Error applySize(Spans &spans, const NamedSize &dim, int64_t size,
                       const std::string &source) {
  if (size > kMaxSize || size % dim.factor != 0)
    return fail("{0} are {1}, but must be a multiple of {2} up to 2^30", source,
                size, dim.factor);
  int64_t most = size / dim.factor * dim.divisor;
  return narrow(spans, dim.name,
                {std::max<int64_t>(most - dim.divisor + 1, 0), most, source});
}

static std::string describeAxis(const Parameter &argument, unsigned axis) {
  constexpr std::array kNames = {"rows", "columns", "matrices"};
  int64_t rank = argument.type.getRank();
  if (rank > kMaxRank)
    return llvm::formatv("the entries along axis {0} of '{1}'", axis,
                         argument.name);
  return llvm::formatv("the {0} of '{1}'",
                       rank == 1 ? "elements"
                                 : kNames[reference::toMatrixAxis(axis, rank)],
                       argument.name);
}

/// The size that a file or the type gives, which may be dynamic.
static int64_t getKnownSize(const Parameter &argument,
                            const std::optional<Shape> &given, unsigned axis) {
  return given ? (*given)[axis] : argument.type.getDimSize(axis);
}

static Expected<Spans> findSpans(ArrayRef<Parameter> arguments,
                                 ArrayRef<std::optional<Shape>> given,
                                 ArrayRef<std::string> dims) {
  Spans spans;
  for (const Parameter &argument : arguments)
    for (const std::optional<NamedSize> &dim : argument.dims)
      if (dim)
        spans.try_emplace(dim->name);
  for (StringRef flag : dims)
    if (Error error = applyFlag(spans, flag))
      return error;
  for (auto [argument, known] : llvm::zip_equal(arguments, given))
    for (unsigned axis : llvm::seq(argument.type.getRank())) {
      int64_t size = getKnownSize(argument, known, axis);
      if (!argument.dims[axis] || ShapedType::isDynamic(size))
        continue;
      if (Error error = applySize(spans, *argument.dims[axis], size,
                                  describeAxis(argument, axis)))
        return error;
    }
  return spans;
}

Expected<Sizes> run::resolveSizes(ArrayRef<Parameter> arguments,
                                  ArrayRef<std::optional<Shape>> given,
                                  ArrayRef<std::string> dims) {
  Expected<Spans> spans = findSpans(arguments, given, dims);
  if (!spans)
    return spans.takeError();
  Sizes sizes;
  for (const auto &[name, span] : *spans) {
    int64_t size = span.source.empty() ? kDefaultSize : span.most;
    sizes.named[name] = size;
    if (span.least != span.most)
      sizes.choices.push_back(llvm::formatv(
          "nothing fixes {0}, so it is {1}; set it with --dim {0}=SIZE", name,
          size));
  }
  for (auto [argument, known] : llvm::zip_equal(arguments, given)) {
    int64_t rank = argument.type.getRank();
    Shape shape(rank);
    for (unsigned axis : llvm::seq(rank)) {
      shape[axis] = getKnownSize(argument, known, axis);
      if (!ShapedType::isDynamic(shape[axis]))
        continue;
      if (const std::optional<NamedSize> &dim = argument.dims[axis]) {
        shape[axis] =
            llvm::divideCeilSigned(sizes.named[dim->name], dim->divisor) *
            dim->factor;
        continue;
      }
      shape[axis] = kDefaultSize;
      sizes.choices.push_back(
          llvm::formatv("nothing fixes {0}, so they are {1}; name them in "
                        "qgemm.dims to set them with --dim",
                        describeAxis(argument, axis), kDefaultSize));
    }
    sizes.shapes.push_back(shape);
  }
  return sizes;
}

void run::printNotes(const Sizes &sizes, ArrayRef<Parameter> arguments,
                     ArrayRef<std::optional<Shape>> given, bool hasInputs) {
  for (const std::string &choice : sizes.choices)
    llvm::WithColor::note() << choice << '\n';
  // Otherwise a misspelt name would go unnoticed.
  for (auto [argument, shape] : llvm::zip_equal(arguments, given))
    if (!shape && hasInputs)
      llvm::WithColor::note() << "no input holds '" << argument.name
                              << "', so it gets seeded values\n";
}

Error run::checkAvailable(double bytes) {
  rlimit cap = {};
  getrlimit(RLIMIT_AS, &cap);
  auto present = static_cast<double>(std::min<rlim_t>(
      cap.rlim_cur, sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)));
  if (bytes > present)
    return fail("these sizes need {0:f1} GB of memory, but this process can "
                "have {1:f1}",
                bytes / 1e9, present / 1e9);
  return Error::success();
}
