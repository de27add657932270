// Which names an exported function may have.

#include "qgemm/Export/Export.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Regex.h"

#include <dlfcn.h>

using namespace mlir;

/// The keywords of C and C++, and the names that a header or a compiler takes.
static constexpr StringLiteral kReserved =
    "^(align(as|of)|and(_eq)?|asm|auto|bit(and|or)|bool|break|case|catch|char|"
    "class|co_(await|return|yield)|compl|concept|const(eval|expr|init)?|"
    "continue|decltype|default|delete|do|double|else|enum|explicit|export|"
    "extern|false|float|for|friend|goto|if|inline|int|linux|long|main|mutable|"
    "namespace|new|noexcept|not(_eq)?|nullptr|operator|x?or(_eq)?|private|"
    "protected|public|register|requires|restrict|return|short|(un)?signed|"
    "sizeof|static(_assert)?|std|struct|switch|template|this|thread_local|"
    "throw|"
    "true|try|type(def|id|name|of|of_unqual)|union|unix|using|virtual|void|"
    "volatile|while|(const|dynamic|reinterpret|static)_cast|NULL|_.*|.*_t|"
    "(U?INT|SIZE|PTRDIFF|SIG_ATOMIC|WCHAR|WINT).*_(MIN|MAX|C|WIDTH)|"
    "(qgemm|QGemm|QGEMM).*)$";

/// The macros and types of C's standard headers, which a caller may include
/// before ours. Their functions and variables are found in the C library.
static constexpr StringLiteral kStandard =
    // <assert.h>, <stdarg.h>, <stddef.h>, <setjmp.h> and <stdnoreturn.h>.
    "^(assert|NDEBUG|va_(arg|copy|end|list|start)|offsetof|unreachable|"
    "(sig)?jmp_buf|sigsetjmp|noreturn|atexit|at_quick_exit|BITINT_MAXWIDTH|"
    // <errno.h>, <stdio.h>, <stdlib.h>, <signal.h>, <locale.h> and <time.h>.
    "E[0-9A-Z]+|errno|FILE|BUFSIZ|(FILENAME|FOPEN|TMP|RAND|MB_CUR|MB_LEN)_MAX|"
    "[LP]_[a-z]+|(SEEK|EXIT|LC|CLOCKS?|TIMER?)_[A-Z_]+|WEOF|alloca|SIG[0-9A-Z_]"
    "+|"
    // <limits.h>, <float.h> and <inttypes.h>.
    "([SU]?CHAR|U?(SHRT|L?LONG)|BOOL)_(BIT|MAX|MIN|WIDTH)|"
    "(FLT|L?DBL|DECIMAL|FP|FE|MATH)_[0-9A-Z_]+|(PRI|SCN)[a-zX][0-9A-Z]+|"
    // <math.h> and <complex.h>.
    "HUGE_VAL[FL]?|INFINITY|NAN|M_(E|PI|[0-9]_.*|PI_.|LN.*|LOG.*|SQRT.*)|"
    "math_errhandling|fpclassify|signbit|I|complex|imaginary|CMPLX[FL]?|"
    "is(finite|greater(equal)?|inf|less(equal|greater)?|nan|(sub)?normal|"
    "unordered|canonical|eqsig|signaling|zero)|"
    // <stdatomic.h> and <threads.h>.
    "(ATOMIC|atomic)_.*|memory_order.*|kill_dependency|once_flag|"
    "ONCE_FLAG_INIT|TSS_DTOR_ITERATIONS|(mtx|thrd)_.*)$";

bool qgemm::isReservedInC(StringRef name) {
  return llvm::Regex(kReserved).match(name) ||
         llvm::Regex(kStandard).match(name);
}

llvm::Error qgemm::checkSymbol(StringRef symbol) {
  StringRef reason;
  if (symbol.empty() || llvm::isDigit(symbol.front()) ||
      !llvm::all_of(symbol,
                    [](char c) { return llvm::isAlnum(c) || c == '_'; }))
    reason = "is not a C identifier";
  else if (isReservedInC(symbol))
    reason = "is reserved in C, in C++ or by qgemm";
  else if (dlsym(RTLD_DEFAULT, symbol.str().c_str()))
    reason = "would replace a function of the system's libraries";
  if (reason.empty())
    return llvm::Error::success();
  std::string shown;
  llvm::raw_string_ostream stream(shown);
  llvm::printEscapedString(symbol, stream);
  return llvm::createStringError("the name '" + shown + "' " + reason +
                                 "; give another with --symbol");
}
