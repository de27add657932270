// Pieces of syntax that several ops and attributes share.

#ifndef QGEMM_DIALECT_QGEMM_IR_SYNTAX_H
#define QGEMM_DIALECT_QGEMM_IR_SYNTAX_H

#include "qgemm/Dialect/QGemm/IR/QGemm.h"

namespace mlir::qgemm {

/// `1x128`, `1x*`.
ParseResult parseBlockShape(AsmParser &parser, BlockAttr &block);
void printBlockShape(AsmPrinter &printer, Operation *op, BlockAttr block);

/// `[r/32, c, r mod 32]`.
ParseResult parseDigits(AsmParser &parser, Layout &layout);

/// What follows the data in an operand clause.
ParseResult parseClause(OpAsmParser &parser,
                        SmallVectorImpl<OpAsmParser::UnresolvedOperand> &grids,
                        SmallVectorImpl<Type> &types, ClauseAttr &clause);
void printClause(OpAsmPrinter &printer, Operation *op, ValueRange grids,
                 TypeRange types, ClauseAttr clause);

} // namespace mlir::qgemm

#endif // QGEMM_DIALECT_QGEMM_IR_SYNTAX_H
