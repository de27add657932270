add_qgemm_component(QGemmBindings
  Bindings.cpp
  PackedStorage.cpp

  DEPENDS QGemmFormats QGemmTuning

  USES
  MLIRAsmParser
)
