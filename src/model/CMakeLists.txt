add_subdirectory(hopper)

target_sources(gemmsmith_internal PRIVATE gpu_device.cpp)
target_sources(gemmsmith_internal PRIVATE cpu_config.cpp cpu_cost.cpp cpu_search.cpp)
