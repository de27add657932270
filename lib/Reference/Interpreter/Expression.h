// An elementwise op, or the body of a linalg op, as a list of scalar steps.

#ifndef QGEMM_LIB_REFERENCE_INTERPRETER_EXPRESSION_H
#define QGEMM_LIB_REFERENCE_INTERPRETER_EXPRESSION_H

#include "qgemm/Reference/Matrix.h"

namespace mlir::qgemm::reference {

/// A tensor or a scalar, as seen from the positions of an op's result.
struct Access {
  Value source;
  Window window;
};

/// How two floats compare. A predicate is the set of those that make it true.
enum Relation : uint8_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

struct Step {
  enum class Kind : uint8_t {
    Input,
    Constant,
    Convert,
    Add,
    Subtract,
    Multiply,
    Divide,
    ApproximateDivide,
    Negate,
    Maximum,
    Minimum,
    MaximumNumber,
    MinimumNumber,
    Compare,
    Select,
    Xor,
    Abs,
    Sqrt,
    Rsqrt,
    Exp,
    Log,
    Tanh,
    Erf,
    Sin,
    Cos,
  };

  /// The result in f64, before it is rounded to `type`. True is 1.
  double apply(double a, double b, double c) const;
  /// How far a target may be from that result.
  double getAllowance(double result) const;

  Kind kind;
  Element type;
  /// Earlier steps. An Input has none.
  SmallVector<unsigned, 3> operands;
  /// Each of these serves one kind.
  unsigned input = 0;
  double constant = 0;
  uint8_t predicate = 0;
};

struct Expression {
  /// Whether `op` is of a dialect that elementwise work is written in.
  static bool isCandidate(Operation *op);
  /// Fails on whatever the dialect's section on epilogues does not list.
  static llvm::Expected<Expression> read(Operation *op);

  /// Whether every target must give the same bits for the same inputs.
  bool isExact() const;

  SmallVector<Access, 4> inputs;
  SmallVector<Step, 0> steps;
  unsigned resultStep = 0;
  /// A value that has the result's shape.
  Value shapedLike;
};

} // namespace mlir::qgemm::reference

#endif // QGEMM_LIB_REFERENCE_INTERPRETER_EXPRESSION_H
