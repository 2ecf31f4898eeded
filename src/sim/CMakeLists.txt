add_library(ptxgen_sim SHARED
  ranges.c support.c
  driver/context.c driver/device.c driver/graph.c driver/launch.c driver/linker.c driver/memory.c
  driver/module.c driver/state.c driver/stream.c driver/tensor_map.c
  reader/lexer.c reader/link.c reader/module.c reader/names.c reader/opcode.c reader/operand.c
  machine/access.c machine/cluster.c machine/grid.c machine/lanes.c machine/races.c
  machine/special.c machine/warp.c
  isa/atomic.c isa/barrier.c isa/bulk.c isa/collective.c isa/compare.c isa/control.c isa/convert.c
  isa/cp_async.c isa/formats.c isa/integer.c isa/mbarrier.c isa/mma.c isa/move.c isa/real.c
  isa/simd.c isa/tensor.c isa/wgmma.c)
target_include_directories(ptxgen_sim
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
# Registers are untyped storage, and a multiply and an add round twice unless the PTX fuses them.
target_compile_options(ptxgen_sim PRIVATE -fno-strict-aliasing -fno-math-errno -fno-trapping-math
                                          -ffp-contract=off)
set_source_files_properties(isa/simd.c PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
target_link_libraries(ptxgen_sim PRIVATE Threads::Threads m)
# Calls between entry points must stay in this library when the real driver is loaded too.
target_link_options(ptxgen_sim PRIVATE LINKER:-Bsymbolic)
