#include "qgemm/Driver/Drivers.h"

int main(int argc, char **argv) { return mlir::qgemm::runMain(argc, argv); }
