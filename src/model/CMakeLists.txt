target_sources(gemmsmith_internal PRIVATE gpu_device.cpp)
