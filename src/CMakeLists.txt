# The shared and static libraries are made of the same objects. Tests of internals link these.
add_library(ptxgen_objects OBJECT base/error.c base/memo.c base/sized.c base/types.c base/util.c)
target_include_directories(ptxgen_objects PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_compile_definitions(ptxgen_objects PRIVATE PTXGEN_VERSION="${PROJECT_VERSION}")
target_link_libraries(ptxgen_objects PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

add_subdirectory(ptxgen)
add_subdirectory(driver)
add_subdirectory(ops)

include(${PROJECT_SOURCE_DIR}/cmake/libraries.cmake)

add_subdirectory(check)
add_subdirectory(cli)
add_subdirectory(sim)
