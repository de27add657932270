add_qgemm_component(QGemmBindings Bindings.cpp PackedStorage.cpp USES MLIRAsmParser)
