# The stand-in for the HIP runtime has a folder of its own, which only these tests put on the library path.
add_library(gemmsmith-hip-stand-in SHARED ../fibers.cpp stand_in/kernels.cpp stand_in/matrix_unit.cpp
                                          stand_in/runtime.cpp ${PROJECT_SOURCE_DIR}/src/reference/encoding.cpp)
set(folder ${CMAKE_CURRENT_BINARY_DIR}/stand-in)
set_target_properties(gemmsmith-hip-stand-in PROPERTIES OUTPUT_NAME amdhip64 SOVERSION 7 LIBRARY_OUTPUT_DIRECTORY ${folder})
target_include_directories(gemmsmith-hip-stand-in PRIVATE .. ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_options(gemmsmith-hip-stand-in PRIVATE -fno-strict-aliasing -fopenmp-simd)
target_link_options(gemmsmith-hip-stand-in PRIVATE LINKER:--no-undefined)
set_source_files_properties(stand_in/kernels.cpp PROPERTIES COMPILE_OPTIONS "-O1;-Wno-unknown-pragmas;-Wno-psabi")

# Emulation is slow, so the longest tests are left out, or shared among the targets.
set(left_out *Hopper*:*2To31*:*Sweep*:*LongChain*:*Reported*:*ExpertsThatAreBatchInvariant*)
set(left_to_others_gfx942 *MoreTiles*:*SumsKeep*:*SeveralThreads*:*ShareOneWorkspace*)
set(left_to_others_gfx950 *MoreTiles*:*BatchInvariant*:*ShareOneWorkspace*)
set(left_to_others_gfx1201 *SumsKeep*:*BatchInvariant*:*SeveralThreads*)
foreach(target gfx942 gfx950 gfx1201)
  add_test(NAME hip-emulated-${target} COMMAND gemmsmith-tests
           --gtest_filter=EmulatedGpu.*:Conformance.*/Gpu:Api.*/Gpu:Quantize.*/Gpu-${left_out}:${left_to_others_${target}})
  set_tests_properties(hip-emulated-${target} PROPERTIES FAIL_REGULAR_EXPRESSION SKIPPED ENVIRONMENT
                       "LD_LIBRARY_PATH=${folder};STAND_IN_GPUS=${target};CUDA_VISIBLE_DEVICES=-1;OMP_NUM_THREADS=1")
endforeach()
