// qgemm-compile: writes a function's code for any target.

#include "Tool.h"
#include "qgemm/Compile/Report.h"
#include "qgemm/Driver/Drivers.h"
#include "qgemm/Export/Emit.h"
#include "qgemm/Export/Export.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace mlir::qgemm;
namespace cl = llvm::cl;
using llvm::Error;
using llvm::Expected;

namespace {
struct Options {
  cl::OptionCategory category{"Options"};
  InputFlags input{category};
  cl::opt<std::string> target{
      "target", cl::Required, cl::value_desc("name"), cl::cat(category),
      cl::desc("What to compile for, such as avx2 or sm_90a. An object or a "
               "library may have several, with commas")};
  cl::opt<std::string> form{
      "emit", cl::value_desc("form"), cl::cat(category),
      cl::desc("object, shared, asm, ptx, cubin or llvm. By default -o's "
               "ending says: .o, .so, .ptx, .cubin, .ll, and else asm")};
  cl::opt<std::string> output{
      "o", cl::init("-"), cl::value_desc("file"), cl::cat(category),
      cl::desc("The file to write; standard output by default")};
  cl::opt<std::string> header{
      "header", cl::value_desc("file"), cl::cat(category),
      cl::desc("Also write a C header for the object or the library")};
  cl::opt<std::string> symbol{
      "symbol", cl::value_desc("name"), cl::cat(category),
      cl::desc("The C function's name, if not the function's own")};
  cl::opt<std::string> schedule{
      "schedule", cl::value_desc("text"), cl::cat(category),
      cl::desc("A schedule for every matmul, as --explain prints it")};
  cl::opt<bool> explain{
      "explain", cl::cat(category),
      cl::desc("Describe each kernel: on standard output if the code goes to "
               "a file, and else on standard error")};
};
} // namespace

static StringRef getForm(const Options &options) {
  if (options.form.getNumOccurrences())
    return options.form;
  return llvm::StringSwitch<StringRef>(
             llvm::sys::path::extension(options.output))
      .Case(".o", "object")
      .Case(".so", "shared")
      .Case(".ptx", "ptx")
      .Case(".cubin", "cubin")
      .Case(".ll", "llvm")
      .Default("asm");
}

static std::optional<EmitForm> getListing(StringRef form) {
  return llvm::StringSwitch<std::optional<EmitForm>>(form)
      .Case("asm", EmitForm::Assembly)
      .Case("ptx", EmitForm::Ptx)
      .Case("cubin", EmitForm::Cubin)
      .Case("llvm", EmitForm::LLVM)
      .Default(std::nullopt);
}

static bool isSameFile(StringRef first, StringRef second) {
  auto resolve = [](StringRef name) {
    SmallString<128> path(name);
    (void)llvm::sys::fs::make_absolute(path);
    llvm::sys::path::remove_dots(path, /*remove_dot_dot=*/true);
    return path;
  };
  return resolve(first) == resolve(second) ||
         llvm::sys::fs::equivalent(first, second);
}

static Error checkUsage(const Options &options) {
  StringRef form = getForm(options);
  bool isListing = getListing(form).has_value();
  if (!isListing && form != "object" && form != "shared")
    return llvm::createStringError(
        "cannot emit '" + form +
        "'; the forms are object, shared, asm, ptx, cubin and llvm");
  if (isListing && (options.header.getNumOccurrences() ||
                    options.symbol.getNumOccurrences() ||
                    StringRef(options.target).contains(',')))
    return llvm::createStringError("--header, --symbol and a list of targets "
                                   "need --emit object or --emit shared");
  if ((!isListing || form == "cubin") && options.output == "-" &&
      llvm::outs().is_displayed())
    return llvm::createStringError("'" + form +
                                   "' is binary; name a file with -o");
  if (options.header.getNumOccurrences() &&
      isSameFile(options.header, options.output))
    return llvm::createStringError("--header and -o name the same file");
  return Error::success();
}

static StringRef getSymbol(const Options &options, const Source &source) {
  return options.symbol.getNumOccurrences() ? StringRef(options.symbol)
                                            : source.getFunction().getName();
}

static Expected<Emitted> generate(const Options &options, Source &source) {
  CompileOptions settings{.target = options.target,
                          .schedule = options.schedule};
  StringRef form = getForm(options), symbol = getSymbol(options, source);
  if (std::optional<EmitForm> listing = getListing(form))
    return emit(source, settings, *listing, options.explain);
  if (Error error = checkSymbol(symbol))
    return error;
  Expected<Emitted> emitted = exportObject(source, settings, symbol);
  if (emitted && form == "shared")
    if (Error error = linkShared(emitted->code).moveInto(emitted->code))
      return error;
  return emitted;
}

static Error compile(const Options &options) {
  if (Error error = checkUsage(options))
    return error;
  Expected<run::Loaded> loaded = options.input.load();
  if (!loaded)
    return loaded.takeError();
  std::unique_ptr<Source> source = std::move(loaded->wholeProgram);
  if (!source)
    if (Error error =
            Source::parse(*loaded->text, options.input.entry).moveInto(source))
      return error;
  Expected<Emitted> emitted = generate(options, *source);
  printWarnings(source->getWarnings());
  if (!emitted)
    return emitted.takeError();

  if (options.header.getNumOccurrences())
    if (Error error = writeOutput(options.header, [&](raw_ostream &file) {
          printHeader(file, *source, getSymbol(options, *source));
        }))
      return error;
  if (Error error = writeOutput(
          options.output, [&](raw_ostream &file) { file << emitted->code; }))
    return error;
  if (!options.explain)
    return Error::success();
  auto explain = [&](raw_ostream &out) { printReport(out, emitted->report); };
  if (options.output != "-" && options.header != "-")
    return writeOutput("-", explain);
  explain(llvm::errs());
  return Error::success();
}

int qgemm::compileMain(int argc, char **argv) {
  Options options;
  cl::HideUnrelatedOptions(options.category);
  if (!parseCommandLine(
          argc, argv,
          "Compiles a function of qgemm's IR, or of a front end's\n"))
    return kExitBadInput;
  return toExitStatus(compile(options));
}
