#ifndef QGEMM_PASSES_TD
#define QGEMM_PASSES_TD

include "mlir/Pass/PassBase.td"

#endif // QGEMM_PASSES_TD
