# Each example checks its own result. The last two are left out if their needs are missing.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

function(ptxgen_example name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ptxgen::ptxgen m)
endfunction()

ptxgen_example(axpy axpy.c)
ptxgen_example(group_norm_silu group_norm_silu.c)
ptxgen_example(conv conv.c)

include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
  ptxgen_example(conv_cpp conv.cpp)
  target_compile_features(conv_cpp PRIVATE cxx_std_11)
endif()

find_path(STB_INCLUDE_DIR stb/stb_image.h)
find_library(STB_LIBRARY stb)
if(STB_INCLUDE_DIR AND STB_LIBRARY)
  add_library(stb INTERFACE)
  target_include_directories(stb SYSTEM INTERFACE ${STB_INCLUDE_DIR})
  target_link_libraries(stb INTERFACE ${STB_LIBRARY})
  ptxgen_example(blur blur.c)
  target_link_libraries(blur PRIVATE stb)
endif()
