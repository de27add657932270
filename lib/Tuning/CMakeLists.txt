add_qgemm_component(QGemmTuning
  Trial.cpp
  Tuner.cpp

  DEPENDS QGemmRunner
)
