add_qgemm_component(QGemmTarget Target.cpp DEPENDS QGemmTileTransforms)

get_property(backends GLOBAL PROPERTY QGEMM_BACKENDS)
list(TRANSFORM backends REPLACE ".+" "QGEMM_BACKEND(\\0)\n")
string(CONCAT text ${backends} "#undef QGEMM_BACKEND\n")
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/include/qgemm/Target/Backends.def CONTENT "${text}")
