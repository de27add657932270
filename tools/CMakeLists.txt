add_qgemm_tool(qgemm-opt)
