target_sources(ptxgen_objects PRIVATE
  arithmetic.c async_copy.c builder.c control.c convert.c divide.c fold.c formula.c functions.c
  graph.c memory.c print_operand.c print_ptx.c raw.c schedule.c tensor_core.c text.c threads.c
  source/access.c source/common.c source/cuda.c source/expression.c source/kernel.c source/metal.c
  source/opencl.c source/statements.c source/strings.c source/survey.c source/uniformity.c
  source/wgsl.c)
