# Listing and ranking the kernels needs no CUDA, so every build can predict for a profile.
target_sources(gemmsmith_internal PRIVATE
  candidates.cpp
  standing.cpp
  common/division.cpp
  direct/candidates.cpp
  generic/candidates.cpp
  generic/setup.cpp
  grouped/candidates.cpp
  grouped/config.cpp
  grouped/cost.cpp
  grouped/fit.cpp
  pipelined/candidates.cpp
  pipelined/cost.cpp
  pipelined/setup.cpp
  prefetch/pattern.cpp
  prepass/conversion.cpp
  prepass/staging.cpp
  router/candidates.cpp
  router/config.cpp
  router/cost.cpp
  router/params.cpp
  sm90/candidates.cpp
)
if(NOT GEMMSMITH_CUDA)
  return()
endif()

target_link_libraries(gemmsmith_internal PUBLIC CUDA::cudart_static)
set_property(TARGET gemmsmith_internal PROPERTY CUDA_COMPILER_LAUNCHER ${PROJECT_SOURCE_DIR}/cmake/strict-ptxas
                                               ${CMAKE_CUDA_COMPILER_LAUNCHER})

# gemmsmith_kernels(SOURCES a.cu ... OPTIONS -gencode=...): each family names its own architectures.
function(gemmsmith_kernels)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "SOURCES;OPTIONS")
  list(TRANSFORM arg_SOURCES PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ REGEX "^[^/]")
  target_sources(gemmsmith_internal PRIVATE ${arg_SOURCES})
  set_source_files_properties(${arg_SOURCES} TARGET_DIRECTORY gemmsmith_internal
                              PROPERTIES COMPILE_OPTIONS "${arg_OPTIONS};-Xptxas=--warn-on-spills")
endfunction()

target_sources(gemmsmith_internal PRIVATE
  backend.cpp
  common/runtime.cpp
  cublaslt/algorithm.cpp
  cublaslt/backend.cpp
  cublaslt/composition.cpp
  cublaslt/launcher.cpp
  cublaslt/library.cpp
  cublaslt/operation.cpp
  direct/family.cpp
  generic/family.cpp
  pipelined/family.cpp
  platform/counter_sets.cpp
  platform/cuda_platform.cpp
  platform/recording.cpp
  platform/scratch_pool.cpp
  prepass/launcher.cpp
  router/family.cpp
)
set_source_files_properties(cublaslt/library.cpp TARGET_DIRECTORY gemmsmith_internal
                            PROPERTIES COMPILE_DEFINITIONS GEMMSMITH_TOOLKIT_LIB="${CUDAToolkit_LIBRARY_DIR}")
list(JOIN GEMMSMITH_CUDA_ARCHITECTURES , architectures)
set_source_files_properties(platform/cuda_platform.cpp TARGET_DIRECTORY gemmsmith_internal
                            PROPERTIES COMPILE_DEFINITIONS GEMMSMITH_ARCHITECTURES=${architectures})
if(NOT architectures MATCHES "^(([89]|1[0-9])[0-9],?)+$")
  message(FATAL_ERROR "GEMMSMITH_CUDA_ARCHITECTURES is '${GEMMSMITH_CUDA_ARCHITECTURES}', but must list numbers "
                      "from 80 on, such as 80;89;90")
endif()

set(hopper_code -gencode=arch=compute_90a,code=sm_90a)
foreach(architecture IN LISTS GEMMSMITH_CUDA_ARCHITECTURES)
  # No kernel uses anything newer than sm_90, and the generic ones nothing newer than sm_80. Cards that run the
  # same PTX share one pass of the front end.
  list(APPEND generic_code -gencode=arch=compute_80,code=sm_${architecture})
  if(architecture LESS 100)
    set(code -gencode=arch=compute_${architecture},code=sm_${architecture})
  else()
    # Later cards compile the PTX when they load it.
    set(code -gencode=arch=compute_90,code=sm_${architecture} -gencode=arch=compute_90,code=compute_90)
    list(APPEND generic_code -gencode=arch=compute_80,code=compute_80)
  endif()
  list(APPEND portable_code ${code})
  if(architecture EQUAL 90)
    set(code ${hopper_code})
  endif()
  list(APPEND direct_code ${code})
endforeach()
include(${PROJECT_SOURCE_DIR}/cmake/WgmmaWidths.cmake)
gemmsmith_write_wgmma_widths(${PROJECT_BINARY_DIR}/include/gemmsmith/stages/ptx/wgmma_widths.inc)
target_include_directories(gemmsmith_internal PUBLIC ${PROJECT_BINARY_DIR}/include)

if(90 IN_LIST GEMMSMITH_CUDA_ARCHITECTURES)
  add_subdirectory(grouped)
  add_subdirectory(sm90)
  target_sources(gemmsmith_internal PRIVATE prefetch/branch.cpp prefetch/launcher.cpp prefetch/relay.cpp)
  gemmsmith_kernels(SOURCES prefetch/kernel.cu OPTIONS ${hopper_code})
  set_source_files_properties(backend.cpp TARGET_DIRECTORY gemmsmith_internal
                              PROPERTIES COMPILE_DEFINITIONS GEMMSMITH_WITH_SM90)
endif()
gemmsmith_kernels(SOURCES direct/kernels.cu OPTIONS ${direct_code})
gemmsmith_kernels(SOURCES generic/kernels.cu generic/passes.cu OPTIONS ${generic_code})
gemmsmith_kernels(SOURCES elementwise/epilogue.cu elementwise/normalize.cu elementwise/quantize.cu
                          elementwise/rows.cu elementwise/small_kernels.cu
                          pipelined/kernels.cu prepass/kernels.cu router/kernels.cu OPTIONS ${portable_code})
