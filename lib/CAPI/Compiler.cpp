#include "qgemm-c/Compiler.h"

#include "qgemm/Compile/Lowering.h"
#include "qgemm/Export/Export.h"
#include "qgemm/Jit/LoadedCode.h"
#include "qgemm/Runtime/Errors.h"
#include "llvm/Support/MemAlloc.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::qgemm;

struct QGemmKernel {
  LoadedCode code;
};

static int32_t refuse(std::string reason) {
  return runtime::fail(QGEMM_BAD_ARGUMENT, std::move(reason));
}

/// It follows the object, where linkers ignore it. Code that was kept in a file
/// may be cut short or be another version's, and would then crash.
static std::string getSeal(StringRef object) {
  return "qgemm " QGEMM_VERSION " " +
         llvm::utohexstr(llvm::xxh3_64bits(object), true, 16);
}

int32_t qgemmCompile(const void *source, size_t size, const char *entry,
                     const char *targets, QGemmObject *object) {
  if (!source || !targets || !object)
    return refuse("qgemmCompile needs a source, targets and an object");
  *object = {};
  auto parsed = Source::parse(
      {StringRef(static_cast<const char *>(source), size), "source"},
      entry ? entry : "");
  if (!parsed)
    return refuse(toString(parsed.takeError()));
  llvm::Expected<Emitted> emitted =
      exportObject(**parsed, {.target = targets}, kEntrySymbol);
  if (!emitted)
    return refuse(toString(emitted.takeError()));
  std::string sealed = emitted->code + getSeal(emitted->code);
  *object = {llvm::safe_malloc(sealed.size()), sealed.size()};
  llvm::copy(sealed, static_cast<char *>(object->bytes));
  return QGEMM_OK;
}

void qgemmFreeObject(QGemmObject *object) {
  if (object)
    std::free(std::exchange(*object, {}).bytes);
}

int32_t qgemmLoad(const void *bytes, size_t size, QGemmKernel **kernel) {
  if (!bytes || !kernel)
    return refuse("qgemmLoad needs bytes and a place for the kernel");
  *kernel = nullptr;
  StringRef sealed(static_cast<const char *>(bytes), size);
  StringRef object = sealed.drop_back(std::min(size, getSeal("").size()));
  if (!sealed.ends_with(getSeal(object)))
    return refuse("the bytes are damaged, or are not from qgemmCompile in "
                  "qgemm " QGEMM_VERSION);
  auto loaded = std::make_unique<QGemmKernel>();
  // An exported object has a module of its own for each target.
  static QGemmGpuModule unused;
  if (llvm::Error error = loaded->code.load(object, unused))
    return refuse(toString(std::move(error)));
  *kernel = loaded.release();
  return QGEMM_OK;
}

int32_t qgemmLaunch(const QGemmKernel *kernel, QGemmCall *call) {
  return kernel && call ? kernel->code(*call)
                        : refuse("qgemmLaunch needs a kernel and a call");
}

void qgemmUnload(QGemmKernel *kernel) { delete kernel; }
