function(generate_dialect dialect name)
  set(stem Dialect/${dialect}/IR/${dialect})
  qgemm_tablegen(${stem}Ops.td ${stem}Dialect.h.inc -gen-dialect-decls -dialect=${name})
  qgemm_tablegen(${stem}Ops.td ${stem}Dialect.cpp.inc -gen-dialect-defs -dialect=${name})
  qgemm_tablegen(${stem}Attrs.td ${stem}Enums.h.inc -gen-enum-decls)
  qgemm_tablegen(${stem}Attrs.td ${stem}Enums.cpp.inc -gen-enum-defs)
  qgemm_tablegen(${stem}Attrs.td ${stem}Attrs.h.inc -gen-attrdef-decls -attrdefs-dialect=${name})
  qgemm_tablegen(${stem}Attrs.td ${stem}Attrs.cpp.inc -gen-attrdef-defs -attrdefs-dialect=${name})
  qgemm_tablegen(${stem}Ops.td ${stem}Ops.h.inc -gen-op-decls)
  qgemm_tablegen(${stem}Ops.td ${stem}Ops.cpp.inc -gen-op-defs)
endfunction()

generate_dialect(QGemm qgemm)
generate_dialect(Tile qtile)

set(stem Dialect/Tile/IR/Tile)
qgemm_tablegen(${stem}Attrs.td ${stem}Types.h.inc -gen-typedef-decls -typedefs-dialect=qtile)
qgemm_tablegen(${stem}Attrs.td ${stem}Types.cpp.inc -gen-typedef-defs -typedefs-dialect=qtile)
qgemm_tablegen(${stem}Attrs.td ${stem}Interfaces.h.inc -gen-attr-interface-decls)
qgemm_tablegen(${stem}Attrs.td ${stem}Interfaces.cpp.inc -gen-attr-interface-defs)
qgemm_tablegen(Dialect/Tile/Transforms/Passes.td
  Dialect/Tile/Transforms/Passes.h.inc -gen-pass-decls -name Tile)

qgemm_tablegen(Dialect/QGemm/Transforms/Passes.td
  Dialect/QGemm/Transforms/Passes.h.inc -gen-pass-decls -name QGemm)
qgemm_tablegen(Embedding/Passes.td Embedding/Passes.h.inc -gen-pass-decls -name Host)

qgemm_tablegen(TransformOps/TransformOps.td TransformOps/TransformOps.h.inc -gen-op-decls)
qgemm_tablegen(TransformOps/TransformOps.td TransformOps/TransformOps.cpp.inc -gen-op-defs)
