add_qgemm_component(QGemmDialect
  Attrs.cpp
  Clause.cpp
  ClauseSyntax.cpp
  VerifyClause.cpp
  Dialect.cpp
  GroupOps.cpp
  Ops.cpp
  RowOps.cpp

  DEPENDS QGemmLayout QGemmSupport

  USES
  MLIRDestinationStyleOpInterface
  MLIRIR
)

# A lit test fails while docs/dialect.md differs from this.
qgemm_tablegen(${PROJECT_SOURCE_DIR}/include/qgemm/Dialect/QGemm/IR/QGemmOps.td
  dialect.md -gen-dialect-doc -dialect=qgemm)
add_custom_target(update-dialect-doc
  COMMAND ${CMAKE_COMMAND} -E copy dialect.md ${PROJECT_SOURCE_DIR}/docs/dialect.md
  DEPENDS QGemmGenerated)
