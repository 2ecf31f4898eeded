add_executable(launch_cost launch_cost.c)
target_link_libraries(launch_cost PRIVATE ptxgen ${CMAKE_DL_LIBS})
