# Listing and ranking the kernels needs no CUDA, so every build can predict for a profile.
target_sources(gemmsmith_internal PRIVATE candidates.cpp conversion.cpp staging.cpp standing.cpp
                                          direct/candidates.cpp generic/candidates.cpp generic/setup.cpp
                                          prefetch/pattern.cpp sm90/candidates.cpp)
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

add_subdirectory(sm90)
add_subdirectory(direct)
add_subdirectory(prefetch)

target_sources(gemmsmith_internal PRIVATE backend.cpp counter_sets.cpp cuda_platform.cpp recording.cpp restage.cpp
                                          runtime.cpp scratch_pool.cpp)
gemmsmith_kernels(
  SOURCES convert.cu epilogue.cu quantize.cu small_kernels.cu
  OPTIONS -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90
          -gencode=arch=compute_90,code=compute_90)
add_subdirectory(generic)
