# One program, with a folder for each layer. Tests that need a GPU have "Gpu" in their names and skip without one.
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER test_sources EXCLUDE REGEX "/tests/(preload/|hip/stand_in/|threads/|fuzz/entry)")
if(GEMMSMITH_CUDA)
  list(APPEND test_sources cuda/masked_kernel.cu cuda/neighbours.cu)
  set_source_files_properties(cuda/masked_kernel.cu PROPERTIES COMPILE_OPTIONS -gencode=arch=compute_90a,code=sm_90a)
  set_source_files_properties(cuda/neighbours.cu PROPERTIES COMPILE_OPTIONS
                              "-gencode=arch=compute_80,code=compute_80;-gencode=arch=compute_90,code=sm_90")
  add_library(gemmsmith-architectures OBJECT cuda/architectures.cu)
  target_include_directories(gemmsmith-architectures PRIVATE ../include ../src)
  target_compile_options(gemmsmith-architectures PRIVATE -gencode=arch=compute_89,code=sm_89
                         -gencode=arch=compute_90,code=sm_100 -gencode=arch=compute_90,code=sm_120)
else()
  list(FILTER test_sources EXCLUDE REGEX "/tests/cuda/(concurrency|conversion|cublaslt|graph_edge|platform|prefetch_branch|prefetch_relay|quantize|scheduler|workspaces)_test.cpp$")
endif()
# They compile kernels as C++.
set_source_files_properties(cuda/emulation.cpp cuda/router_emulation.cpp PROPERTIES
                            COMPILE_OPTIONS "-Wno-unknown-pragmas;-fno-strict-aliasing")
# Unoptimised, it would take most of the time of its tests.
set_source_files_properties(cpu/emulated_amx.cpp PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
set_source_files_properties(cuda/pipelined_emulation.cpp PROPERTIES COMPILE_OPTIONS
                            "-Wno-unknown-pragmas;-fno-strict-aliasing" INCLUDE_DIRECTORIES ${CMAKE_CURRENT_SOURCE_DIR}/cuda/stand_in)
# It must change a setting before the first header.
set_source_files_properties(fibers.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
add_executable(gemmsmith-tests ${test_sources})
target_include_directories(gemmsmith-tests PRIVATE .)
target_link_libraries(gemmsmith-tests PRIVATE gemmsmith_internal GTest::gmock GTest::gtest_main)
target_compile_options(gemmsmith-tests PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
add_test(NAME gemmsmith-tests COMMAND gemmsmith-tests)
set_source_files_properties(bench/efficiency_test.cpp PROPERTIES
                            COMPILE_DEFINITIONS GEMMSMITH_SWEEPS="${CMAKE_CURRENT_SOURCE_DIR}/bench/sweeps")

if(GEMMSMITH_HIP)
  add_subdirectory(hip)
endif()

add_test(NAME package COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DBUILD=${PROJECT_BINARY_DIR}
                              -DGENERATOR=${CMAKE_GENERATOR} -DNVCC=$<$<BOOL:${GEMMSMITH_CUDA}>:${CMAKE_CUDA_COMPILER}> -DCOMPILER=${CMAKE_CXX_COMPILER}
                              -P ${CMAKE_CURRENT_SOURCE_DIR}/package.cmake)

set_source_files_properties(workload/readers_test.cpp fuzz/corpus_test.cpp tune/tables_test.cpp PROPERTIES
                            COMPILE_DEFINITIONS GEMMSMITH_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

add_subdirectory(preload)
add_subdirectory(fuzz)
if(NOT GEMMSMITH_SANITIZE)
  add_subdirectory(threads)
endif()

# The programs, run as users run them. tests/programs/slurm.sh adds a cluster.
find_package(Python3 COMPONENTS Interpreter)
if(Python3_FOUND)
  add_test(NAME programs COMMAND Python3::Interpreter -B -m unittest --verbose
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/programs)
  set_tests_properties(programs PROPERTIES ENVIRONMENT GEMMSMITH_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
else()
  message(STATUS "gemmsmith: Python was not found, so the tests of the programs are left out")
endif()
