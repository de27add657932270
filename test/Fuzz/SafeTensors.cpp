// safetensors headers. The input is a file, and also a header and its data with
// a `|` between them, so that a mutation need not mend the header's length.

#include "Runner/SafeTensors.h"
#include "Fuzz.h"
#include "llvm/Support/Endian.h"

using namespace mlir;
using namespace mlir::qgemm;

static void read(StringRef bytes) {
  auto file = expectedToOptional(
      run::TensorFile::parse(llvm::MemoryBuffer::getMemBuffer(
          bytes, "file", /*RequiresNullTerminator=*/false)));
  if (!file)
    return;
  size_t total =
      sizeof(uint64_t) + llvm::support::endian::read64le(bytes.data());
  for (const auto &[name, tensor] : file->tensors) {
    // A double cannot overflow, and is exact for any size that is right.
    double bits = llvm::is_contained(tensor.shape, 0) ? 0 : tensor.elementBits;
    for (int64_t size : tensor.shape)
      bits *= static_cast<double>(size);
    assert(bits == static_cast<double>(8 * tensor.bytes.size()));
    assert(tensor.bytes.begin() >= bytes.begin() &&
           tensor.bytes.end() <= bytes.end());
    total += tensor.bytes.size();
  }
  assert(total == bytes.size());
}

static void fuzz(StringRef input) {
  read(input);
  auto [header, data] = input.split('|');
  // Its exact size lets ASan see a read past the end.
  std::vector<char> file(sizeof(uint64_t) + header.size() + data.size());
  llvm::support::endian::write64le(file.data(), header.size());
  llvm::copy(data, llvm::copy(header, file.begin() + sizeof(uint64_t)));
  read({file.data(), file.size()});
}
