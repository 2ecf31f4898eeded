find_program(CXX_PROGRAM NAMES c++ g++ clang++)
set(cxx $<$<BOOL:${CXX_PROGRAM}>:${CXX_PROGRAM}>)

foreach(case serves_find_package serves_pkg_config has_a_working_command exports_only_the_api
             keeps_its_surface has_headers_that_stand_alone is_under_2_mb needs_only_libc)
  add_test(NAME install_${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test_install.sh
           ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR} ${case})
  set_tests_properties(install_${case} PROPERTIES SKIP_RETURN_CODE 77
                       ENVIRONMENT "CC=${CMAKE_C_COMPILER};CXX=${cxx};CFLAGS=${CMAKE_C_FLAGS}")
endforeach()
