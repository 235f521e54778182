# The tiles are dealt out among translation units, which compile in parallel.
set(tile_list ${PROJECT_SOURCE_DIR}/src/model/hopper/tiles.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${tile_list})
file(READ ${tile_list} text)
string(REGEX MATCHALL "Math::[a-z0-9_]+," tiles "${text}")
list(LENGTH tiles tile_count)
math(EXPR last_shard "${tile_count} / 20")
math(EXPR shards "${last_shard} + 1")

foreach(shard RANGE ${last_shard})
  set(source ${CMAKE_CURRENT_BINARY_DIR}/shard${shard}.cu)
  file(CONFIGURE OUTPUT ${source} CONTENT "#include \"backends/cuda/sm90/instances.cuh\"
template const void* gemmsmith::cuda::sm90::kernel_in_shard<${shard}>(std::size_t, bool);\n")
  gemmsmith_kernels(SOURCES ${source} OPTIONS ${hopper_code} -DGEMMSMITH_SHARDS=${shards})
endforeach()
target_sources(gemmsmith_internal PRIVATE family.cpp)
set_source_files_properties(family.cpp TARGET_DIRECTORY gemmsmith_internal
                            PROPERTIES COMPILE_DEFINITIONS GEMMSMITH_SHARDS=${shards})
