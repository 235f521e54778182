# Builds within gemmsmith, or alone against an installation:
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-examples
cmake_minimum_required(VERSION 3.22)
project(gemmsmith-examples LANGUAGES CXX)

if(NOT TARGET gemmsmith::gemmsmith)
  find_package(gemmsmith REQUIRED)
endif()

foreach(example linear quantized)
  add_executable(example-${example} ${example}.cpp)
  target_link_libraries(example-${example} PRIVATE gemmsmith::gemmsmith)
endforeach()
