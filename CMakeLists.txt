cmake_minimum_required(VERSION 3.21)
project(ptxgen VERSION 0.1.0 LANGUAGES C)

option(PTXGEN_TESTS "Build the tests (needs cmocka)" OFF)
option(PTXGEN_PYTHON "Build the Python package (needs the headers of Python)" OFF)
option(PTXGEN_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wno-missing-field-initializers
                    "$<$<BOOL:${PTXGEN_WERROR}>:-Werror>")

include(GNUInstallDirs)
find_package(Threads REQUIRED)

add_subdirectory(src)
add_subdirectory(bench)
add_subdirectory(examples)
include(cmake/install.cmake)

if(PTXGEN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(PTXGEN_PYTHON)
  add_subdirectory(python)
endif()
