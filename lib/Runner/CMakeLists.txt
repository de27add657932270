add_qgemm_component(QGemmRunner
  Fill.cpp
  Inputs.cpp
  Invocation.cpp
  Job.cpp
  Launched.cpp
  Role.cpp
  SafeTensors.cpp
  Sizes.cpp
  Summary.cpp

  DEPENDS QGemmJit
)
