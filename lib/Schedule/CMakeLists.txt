add_qgemm_component(QGemmSchedule
  Elementwise.cpp
  Product.cpp
  Schedule.cpp
  SubBlocks.cpp
  Tuning.cpp
  Variants.cpp

  DEPENDS QGemmNumerics
)
