# Dialects.cpp is for hosts, and goes into QGemmMLIR alone.
add_qgemm_component(QGemmCAPI Compiler.cpp DEPENDS QGemmExport)
