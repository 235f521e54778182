cmake_minimum_required(VERSION 3.22)
project(gemmsmith VERSION 0.2.0 LANGUAGES CXX)

option(GEMMSMITH_CUDA "Build the CUDA back ends if nvcc is found" ON)
set(GEMMSMITH_CUDA_ARCHITECTURES 80 89 90 100 120 CACHE STRING "The NVIDIA architectures to build for, such as 80;89;90")
option(GEMMSMITH_HIP "Build the kernels for AMD GPUs if a clang that knows them is found" ON)
option(GEMMSMITH_TESTS "Build the tests, the examples and the host benchmark" ${PROJECT_IS_TOP_LEVEL})
option(GEMMSMITH_PYTHON "Build the Python package if Python has nanobind" ${PROJECT_IS_TOP_LEVEL})
option(GEMMSMITH_PRECOMPILE "Precompile the standard headers, for a faster build with GCC" ON)
option(GEMMSMITH_WERROR "Treat warnings as errors" OFF)
set(GEMMSMITH_SANITIZE "" CACHE STRING "Sanitizers for the C++ code, such as address,undefined")

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Embed.cmake)

# Every layer adds its sources here. The shared library exports their public part; the programs and the
# tests link the archive, to reach the rest.
add_library(gemmsmith_internal STATIC)
target_include_directories(gemmsmith_internal PUBLIC include src)
target_link_libraries(gemmsmith_internal PUBLIC fmt::fmt nlohmann_json::nlohmann_json
                                                Threads::Threads ${CMAKE_DL_LIBS})
if(GEMMSMITH_CUDA)
  target_compile_definitions(gemmsmith_internal PUBLIC GEMMSMITH_WITH_CUDA)
endif()

foreach(layer core model reference backends runtime
              io workload intercept measure conformance calibrate bench explain report tune compat)
  add_subdirectory(src/${layer})
endforeach()

include(GNUInstallDirs)
add_subdirectory(apps)
include(cmake/Library.cmake)
enable_testing()
if(GEMMSMITH_PYTHON)
  add_subdirectory(python)
endif()
if(GEMMSMITH_TESTS)
  add_subdirectory(bench)
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
# Compiler caches do not work with precompiled headers.
if(GEMMSMITH_PRECOMPILE AND CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  include(cmake/Precompile.cmake)
endif()
