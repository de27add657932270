add_qgemm_component(QGemmTransformOps
  TransformOps.cpp

  DEPENDS QGemmTransforms

  USES
  MLIRTransformDialect
)
if(QGEMM_SANITIZE)
  # This dialect's assertions call functions that Debian's MLIR lacks.
  target_compile_options(QGemmTransformOps PRIVATE -DNDEBUG)
  set_property(SOURCE TransformOps.cpp PROPERTY SKIP_PRECOMPILE_HEADERS ON)
endif()
