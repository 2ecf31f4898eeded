# Makes the shared and the static library from ptxgen_objects.

add_library(ptxgen SHARED $<TARGET_OBJECTS:ptxgen_objects>)
target_link_libraries(ptxgen PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(ptxgen PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

# Internal names have no prefix. So that they cannot clash with a program's own, the archive holds
# one merged object in which they are local.
set(merged_object ${CMAKE_CURRENT_BINARY_DIR}/ptxgen.o)
add_custom_command(OUTPUT ${merged_object}
  COMMAND ${CMAKE_LINKER} -r $<TARGET_OBJECTS:ptxgen_objects> -o ${merged_object}
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${merged_object}
  DEPENDS ptxgen_objects $<TARGET_OBJECTS:ptxgen_objects>
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(ptxgen_static STATIC ${merged_object})
target_link_libraries(ptxgen_static INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(ptxgen_static PROPERTIES OUTPUT_NAME ptxgen LINKER_LANGUAGE C)

foreach(library ptxgen ptxgen_static)
  add_library(ptxgen::${library} ALIAS ${library})
  target_include_directories(${library} INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()

# With no libptxgen.so to look beside, a program finds the simulator through its run path. The
# older kind of run path is the one that still applies when a sanitizer wraps dlopen.
target_link_options(ptxgen_objects INTERFACE
  "LINKER:--disable-new-dtags,-rpath,${PROJECT_BINARY_DIR}")
target_link_options(ptxgen_static INTERFACE
  "LINKER:--disable-new-dtags,-rpath,$<TARGET_FILE_DIR:ptxgen::ptxgen_static>")
