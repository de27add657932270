// Reading JSON that comes from outside.

#ifndef QGEMM_SUPPORT_JSON_H
#define QGEMM_SUPPORT_JSON_H

#include "llvm/Support/JSON.h"

namespace mlir::qgemm {

/// Refuses text past the limits before LLVM's parser sees it. The error lacks
/// a subject, as in "is not JSON".
llvm::Expected<llvm::json::Value> parseJson(llvm::StringRef text);

} // namespace mlir::qgemm

#endif // QGEMM_SUPPORT_JSON_H
