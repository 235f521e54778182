# Builds against an installation, with a C compiler alone:
#   cmake -S examples/c -B build-c -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-c
cmake_minimum_required(VERSION 3.22)
project(gemmsmith-c-example LANGUAGES C)

find_package(gemmsmith REQUIRED)

add_executable(example-c linear.c)
target_link_libraries(example-c PRIVATE gemmsmith::gemmsmith)
