#include "qgemm/Driver/Drivers.h"

int main(int argc, char **argv) { return mlir::qgemm::compileMain(argc, argv); }
