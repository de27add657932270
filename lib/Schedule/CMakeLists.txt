add_qgemm_component(QGemmSchedule
  Elementwise.cpp
  Product.cpp
  Schedule.cpp
  Tuning.cpp
  Variants.cpp

  DEPENDS QGemmNumerics
)
