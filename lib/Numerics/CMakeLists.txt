add_qgemm_component(QGemmNumerics
  Conversions.cpp
  Numerics.cpp

  DEPENDS QGemmDialect
)
