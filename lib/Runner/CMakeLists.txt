add_qgemm_component(QGemmRunner
  Fill.cpp
  Inputs.cpp
  Invocation.cpp
  Job.cpp
  Launched.cpp
  Load.cpp
  Role.cpp
  SafeTensors.cpp
  Sizes.cpp
  Summary.cpp
  Weights.cpp
  WholeJob.cpp
  WholeProgram.cpp

  DEPENDS QGemmJit
)
