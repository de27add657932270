add_qgemm_component(QGemmBindings
  Bindings.cpp
  PackedStorage.cpp

  DEPENDS QGemmTuning

  USES
  MLIRAsmParser
)
