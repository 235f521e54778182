include(${PROJECT_SOURCE_DIR}/cmake/WgmmaWidths.cmake)
gemmsmith_write_wgmma_widths(${PROJECT_BINARY_DIR}/include/gemmsmith/stages/ptx/wgmma_widths.inc)
target_include_directories(gemmsmith_internal PUBLIC ${PROJECT_BINARY_DIR}/include)

# As many as `kShards` in instances.hpp.
foreach(shard RANGE 3)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/shard${shard}.cu)
  file(CONFIGURE OUTPUT ${source} CONTENT "#include \"backends/cuda/sm90/instances.cuh\"
template const void* gemmsmith::cuda::sm90::kernel_in_shard<${shard}>(std::size_t, bool);\n")
  gemmsmith_kernels(SOURCES ${source} OPTIONS -gencode=arch=compute_90a,code=sm_90a)
endforeach()
target_sources(gemmsmith_internal PRIVATE family.cpp)
