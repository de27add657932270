add_qgemm_component(QGemmDialect
  Attrs.cpp
  Clause.cpp
  Dialect.cpp
  Ops.cpp

  USES
  MLIRDestinationStyleOpInterface
  MLIRIR
)
