# Builds the extension. The component `python` installs it with the libraries and the command, as a
# wheel holds them. The build tree gets a package too, which works with python/ on PYTHONPATH.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

add_library(ptxgen_python MODULE extension/array.c extension/descriptor.c extension/module.c
                                 extension/planning.c extension/running.c)
target_compile_definitions(ptxgen_python PRIVATE Py_LIMITED_API=0x030A0000)
target_include_directories(ptxgen_python SYSTEM PRIVATE third_party)
target_link_libraries(ptxgen_python PRIVATE ptxgen Python::Module)

set(package ${CMAKE_CURRENT_BINARY_DIR}/ptxgen)
set_target_properties(ptxgen_python PROPERTIES
  PREFIX "" OUTPUT_NAME _C SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${package}
  INSTALL_RPATH $ORIGIN/lib)
add_dependencies(ptxgen_python ptxgen_command ptxgen_sim)

if(SKBUILD)
  # A wheel cannot hold the links of a versioned library.
  set_property(TARGET ptxgen PROPERTY VERSION)
  set_property(TARGET ptxgen PROPERTY SOVERSION)
  set_property(TARGET ptxgen PROPERTY OUTPUT_NAME ptxgen_private)
  set_property(TARGET ptxgen_command PROPERTY INSTALL_RPATH $ORIGIN/../lib)
  install(TARGETS ptxgen_python DESTINATION ptxgen COMPONENT python)
  install(TARGETS ptxgen ptxgen_sim DESTINATION ptxgen/lib COMPONENT python)
  install(TARGETS ptxgen_command DESTINATION ptxgen/bin COMPONENT python)
  return()
endif()

file(MAKE_DIRECTORY ${package}/bin)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/ptxgen ${package}/bin/ptxgen SYMBOLIC)
file(GLOB entries CONFIGURE_DEPENDS ptxgen/*.py ptxgen/torch)
foreach(entry IN LISTS entries)
  cmake_path(GET entry FILENAME name)
  file(CREATE_LINK ${entry} ${package}/${name} SYMBOLIC)
endforeach()

if(PTXGEN_TESTS)
  add_subdirectory(tests)
endif()
