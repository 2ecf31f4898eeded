# Defines ptxgen::ptxgen (shared), ptxgen::ptxgen_static and ptxgen::ptxgen_sim.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/ptxgen-targets.cmake)
