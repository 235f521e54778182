target_sources(gemmsmith_internal PRIVATE experts/layer.cpp quantizer_setup.cpp)
add_subdirectory(cpu)
add_subdirectory(cuda)
add_subdirectory(hip)
