# A project of its own, which knows ptxgen only as an installed package.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES C)

find_package(ptxgen 0.1 REQUIRED)

add_executable(with_shared main.c)
target_link_libraries(with_shared PRIVATE ptxgen::ptxgen)

add_executable(with_static main.c)
target_link_libraries(with_static PRIVATE ptxgen::ptxgen_static)
