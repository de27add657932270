// qgemm-compile: writes a function's code for any target.

#include "Tool.h"
#include "qgemm/Driver/Drivers.h"
#include "qgemm/Execution/Emit.h"
#include "qgemm/Execution/Report.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/CommandLine.h"

using namespace mlir;
using namespace mlir::qgemm;
namespace cl = llvm::cl;
using llvm::Error;
using llvm::Expected;

namespace {
struct Options {
  cl::OptionCategory category{"Options"};
  cl::opt<std::string> input{cl::Positional, cl::Required, cl::desc("<file>"),
                             cl::cat(category)};
  cl::opt<std::string> target{
      "target", cl::Required, cl::value_desc("name"), cl::cat(category),
      cl::desc("What to compile for, such as avx2 or sm_90a")};
  cl::opt<std::string> form{"emit", cl::init("asm"), cl::value_desc("form"),
                            cl::desc("asm (the default), ptx, cubin or llvm"),
                            cl::cat(category)};
  cl::opt<std::string> output{
      "o", cl::init("-"), cl::value_desc("file"), cl::cat(category),
      cl::desc("The file to write; standard output by default")};
  cl::opt<std::string> entry{"entry", cl::value_desc("name"),
                             cl::desc("The function, if there are several"),
                             cl::cat(category)};
  cl::opt<std::string> schedule{
      "schedule", cl::value_desc("text"), cl::cat(category),
      cl::desc("A schedule for every matmul, as --explain prints it")};
  cl::opt<bool> explain{
      "explain", cl::cat(category),
      cl::desc("Describe each kernel: on standard output if the code goes to "
               "a file, and else on standard error")};
};
} // namespace

static Expected<EmitForm> parseForm(StringRef name) {
  auto form = llvm::StringSwitch<std::optional<EmitForm>>(name)
                  .Case("asm", EmitForm::Assembly)
                  .Case("ptx", EmitForm::Ptx)
                  .Case("cubin", EmitForm::Cubin)
                  .Case("llvm", EmitForm::LLVM)
                  .Default(std::nullopt);
  if (!form)
    return llvm::createStringError("cannot emit '" + name +
                                   "'; the forms are asm, ptx, cubin and llvm");
  return *form;
}

static Error compile(const Options &options) {
  Expected<EmitForm> form = parseForm(options.form);
  if (!form)
    return form.takeError();
  bool writesToFile = options.output != "-";
  if (*form == EmitForm::Cubin && !writesToFile && llvm::outs().is_displayed())
    return llvm::createStringError("a cubin is binary; name a file with -o");

  std::unique_ptr<llvm::MemoryBuffer> buffer;
  if (Error error = readInput(options.input).moveInto(buffer))
    return error;
  std::unique_ptr<Source> source;
  if (Error error = Source::parse(*buffer, options.entry).moveInto(source))
    return error;
  Expected<Emitted> emitted =
      emit(*source, {.target = options.target, .schedule = options.schedule},
           *form, options.explain);
  printWarnings(source->getWarnings());
  if (!emitted)
    return emitted.takeError();

  if (Error error = writeOutput(
          options.output, [&](raw_ostream &file) { file << emitted->code; }))
    return error;
  if (!options.explain)
    return Error::success();
  auto explain = [&](raw_ostream &out) { printReport(out, emitted->report); };
  if (writesToFile)
    return writeOutput("-", explain);
  explain(llvm::errs());
  return Error::success();
}

int qgemm::compileMain(int argc, char **argv) {
  Options options;
  cl::HideUnrelatedOptions(options.category);
  if (!parseCommandLine(argc, argv, "Compiles a function of qgemm's IR\n"))
    return kExitBadInput;
  return toExitStatus(compile(options));
}
