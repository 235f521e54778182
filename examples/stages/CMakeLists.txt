# Builds against an installation:
#   cmake -S examples/stages -B build-stages -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-stages
cmake_minimum_required(VERSION 3.22)
set(CMAKE_CUDA_ARCHITECTURES OFF)
project(gemmsmith-stages-example LANGUAGES CXX CUDA)

find_package(gemmsmith REQUIRED)

add_executable(example-squared-relu squared_relu.cu)
target_link_libraries(example-squared-relu PRIVATE gemmsmith::stages)
