# Installs the libraries, the simulator and the headers, with a package for
# find_package and one for pkg-config. The installed tree can be moved.

include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/ptxgen)
file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})

install(TARGETS ptxgen ptxgen_static ptxgen_sim EXPORT ptxgen)
target_include_directories(ptxgen_sim INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
install(DIRECTORY include/ptxgen TYPE INCLUDE)

install(EXPORT ptxgen NAMESPACE ptxgen:: FILE ptxgen-targets.cmake DESTINATION ${package_dir})
write_basic_package_version_file(ptxgen-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/ptxgen-config.cmake ${PROJECT_BINARY_DIR}/ptxgen-config-version.cmake
        DESTINATION ${package_dir})

configure_file(cmake/ptxgen.pc.in ptxgen.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/ptxgen.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
