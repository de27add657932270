#include "Ptxas.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Regex.h"

using namespace llvm;
using namespace mlir::qgemm::tile;

namespace {
class Ptxas final : public Assembler {
public:
  explicit Ptxas(std::string path) : path(std::move(path)) {}

  std::string identify() const override;
  Expected<std::string> assemble(StringRef ptx, StringRef architecture,
                                 json::Array &report) const override;

private:
  std::string path;
};
} // namespace

std::shared_ptr<Assembler> nvidia::findPtxas() {
  ErrorOr<std::string> path = sys::findProgramByName("ptxas");
  if (auto home = sys::Process::GetEnv("CUDA_HOME"); home && !path)
    path = sys::findProgramByName("ptxas", {*home + "/bin"});
  if (!path)
    return nullptr;
  return std::make_shared<Ptxas>(std::move(*path));
}

std::string Ptxas::identify() const {
  sys::fs::file_status status;
  (void)sys::fs::status(path, status);
  return formatv("{0} {1} {2}", path, status.getSize(),
                 status.getLastModificationTime().time_since_epoch().count());
}

/// Reads the figures that follow "Function properties for NAME".
static void readResources(StringRef log, const std::string &name,
                          json::Object &kernel) {
  StringRef properties =
      log.split("Function properties for " + name + "\n").second;
  auto read = [&](StringRef key, StringRef unit) {
    SmallVector<StringRef, 2> groups;
    int64_t value = 0;
    if (Regex(("([0-9]+) " + unit).str()).match(properties, &groups) &&
        to_integer(groups[1], value, 10))
      kernel[key] = value;
  };
  read("stack_bytes", "bytes stack frame");
  read("spill_bytes", "bytes spill stores");
  read("registers", "registers");
}

/// Reads the C75xx lines, with which ptxas succeeds but makes `wgmma` slow.
static void readNotes(StringRef log, const std::string &name,
                      json::Object &kernel) {
  SmallVector<StringRef> notes;
  for (StringRef line : split(log, '\n')) {
    bool namesAnother =
        line.contains("function '") && !line.contains("'" + name + "'");
    if (line.contains("(C75") && !namesAnother)
      notes.push_back(line.substr(line.find("(C75")));
  }
  kernel["serialized_wgmma"] = count_if(notes, [](StringRef note) {
    return note.contains("serialized") || note.contains("wait is injected");
  });
  if (!notes.empty())
    kernel["ptxas_notes"] = json::fixUTF8(join(notes, " "));
}

static Expected<std::string> readFile(const std::string &path) {
  ErrorOr<std::unique_ptr<MemoryBuffer>> file = MemoryBuffer::getFile(path);
  if (!file)
    return createFileError(path, file.getError());
  return (*file)->getBuffer().str();
}

Expected<std::string> Ptxas::assemble(StringRef ptx, StringRef architecture,
                                      json::Array &report) const {
  SmallString<128> folder;
  if (std::error_code code = sys::fs::createUniqueDirectory("qgemm", folder))
    return createStringError("cannot make a temporary folder for ptxas: " +
                             code.message());
  scope_exit removeFolder([&] { (void)sys::fs::remove_directories(folder); });
  std::string input = (folder + "/kernels.ptx").str();
  std::string output = (folder + "/kernels.cubin").str();
  std::string logPath = (folder + "/log").str();

  std::error_code code;
  raw_fd_ostream stream(input, code);
  if (!code) {
    stream << ptx;
    stream.close();
    code = stream.error();
    stream.clear_error();
  }
  if (code)
    return createFileError(input, code);

  std::string failure;
  int status = sys::ExecuteAndWait(
      path, {path, "-v", "--gpu-name", architecture, input, "-o", output},
      std::nullopt, {StringRef(), logPath, logPath}, 0, 0, &failure);
  std::string log = expectedToOptional(readFile(logPath)).value_or("");
  if (status != 0)
    return createStringError(path + " failed: " + failure +
                             StringRef(log).rtrim());

  for (json::Value &entry : report) {
    json::Object &kernel = *entry.getAsObject();
    std::string name = kernel.getString("name").value_or("").str();
    readResources(log, name, kernel);
    readNotes(log, name, kernel);
  }
  return readFile(output);
}
