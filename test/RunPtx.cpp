// Simulates a kernel that qgemm did not write. Its parameters are, in order:
//
//   7                                 a number
//   in:FILE                           the address of a file's bytes
//   out:FILE:BYTES                    that of a result; `-` prints its words
//   in:FILE@E,R,C,BR,BC,S and out:... a tensor map of R x C elements of E
//   bytes,
//                                     with boxes of BR x BC and a swizzle of S

#include "qgemm/Simulator/Simulator.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"

#include <deque>

using namespace llvm;
using namespace mlir::qgemm::simulator;

static cl::opt<std::string> file(cl::Positional, cl::Required),
    name("kernel", cl::Required);
static cl::list<std::string> parameters(cl::Positional);
static cl::opt<unsigned> width("grid-x", cl::init(1)),
    height("grid-y", cl::init(1)), threads("threads", cl::init(32)),
    sharedBytes("shared", cl::init(1024)), seed("seed");
static cl::opt<bool> startsEarly("early");
static ExitOnError orExit("error: ");

static std::unique_ptr<MemoryBuffer> read(StringRef path) {
  return orExit(errorOrToExpected(MemoryBuffer::getFileOrSTDIN(path)));
}

static uint32_t toNumber(StringRef text) {
  uint32_t number = 0;
  if (text.getAsInteger(0, number))
    orExit(createStringError("'" + text + "' is not a number"));
  return number;
}

static TensorMap describeMap(StringRef fields, uint64_t address) {
  auto next = [&] {
    auto [first, rest] = fields.split(',');
    fields = rest;
    return toNumber(first);
  };
  uint32_t bytes = next(), rows = next(), columns = next(), boxRows = next(),
           boxColumns = next(), swizzle = next();
  return {address,
          2,
          bytes,
          swizzle,
          {boxColumns, boxRows},
          {columns, rows},
          {uint64_t{columns} * bytes}};
}

static void save(const Buffer &result) {
  orExit(writeToOutput(result.name, [&](raw_ostream &stream) {
    if (result.name != "-")
      stream.write(static_cast<char *>(result.data), result.bytes);
    else
      for (uint32_t word :
           ArrayRef(static_cast<uint32_t *>(result.data), result.bytes / 4))
        stream << format_hex_no_prefix(word, 8) << '\n';
    return Error::success();
  }));
}

int main(int argc, char **argv) {
  cl::ParseCommandLineOptions(argc, argv);
  orExit.setExitCodeMapper(
      [](const Error &error) { return error.isA<Fault>() ? 1 : 2; });
  Kernel kernel = orExit(Kernel::load(read(file)->getBuffer(), name));
  if (kernel.getParameterSizes().size() != parameters.size() ||
      any_of(kernel.getParameterSizes(),
             [](size_t size) { return size > TensorMap::kBytes; }))
    orExit(createStringError("the kernel has other parameters"));

  std::deque<std::array<uint64_t, TensorMap::kBytes / 8>> values;
  std::vector<void *> addresses;
  std::vector<std::unique_ptr<WritableMemoryBuffer>> memories;
  std::vector<Buffer> buffers;
  for (StringRef parameter : parameters) {
    auto &value = values.emplace_back();
    addresses.push_back(value.data());
    auto [place, map] = parameter.split('@');
    bool isResult = place.consume_front("out:");
    if (!isResult && !place.consume_front("in:")) {
      value[0] = toNumber(parameter);
      continue;
    }
    auto [path, size] = place.split(':');
    std::string data = isResult ? std::string(toNumber(size), '\xFF')
                                : read(path)->getBuffer().str();
    char *memory =
        memories
            .emplace_back(WritableMemoryBuffer::getNewUninitMemBuffer(
                data.size(), "", Align(256)))
            ->getBufferStart();
    copy(data, memory);
    buffers.push_back({path.str(), memory, data.size(),
                       isResult ? Buffer::Use::Result : Buffer::Use::Argument});
    value[0] = reinterpret_cast<uintptr_t>(memory);
    if (!map.empty())
      orExit(describeMap(map, value[0]).encode(value.data()));
  }

  orExit(kernel.run({{width, height, 1},
                     {threads, 1, 1},
                     sharedBytes,
                     addresses.data(),
                     startsEarly,
                     seed},
                    buffers));
  for (const Buffer &buffer : buffers)
    if (buffer.use == Buffer::Use::Result)
      save(buffer);
}
