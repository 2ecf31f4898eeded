target_sources(ptxgen_objects PRIVATE
  arithmetic.c async_copy.c builder.c control.c convert.c divide.c fold.c formula.c functions.c
  graph.c memory.c print_operand.c print_ptx.c raw.c schedule.c tensor_core.c text.c threads.c)
