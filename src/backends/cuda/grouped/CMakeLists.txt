# The tiles are dealt out among translation units, which compile in parallel.
foreach(shard 0 1)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/shard${shard}.cu)
  file(CONFIGURE OUTPUT ${source} CONTENT "#include \"backends/cuda/grouped/instances.cuh\"
template const void* gemmsmith::cuda::grouped::kernel_in_shard<${shard}>(std::size_t, bool);\n")
  gemmsmith_kernels(SOURCES ${source} OPTIONS ${hopper_code})
endforeach()
gemmsmith_kernels(SOURCES combine.cu cut.cu prepare.cu spread.cu OPTIONS ${hopper_code})
target_sources(gemmsmith_internal PRIVATE family.cpp launch.cpp layer.cpp)
