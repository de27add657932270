add_qgemm_tool(qgemm-compile)
add_qgemm_tool(qgemm-opt)
add_qgemm_tool(qgemm-run)
