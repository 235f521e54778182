target_sources(gemmsmith_internal PRIVATE cpu_backend.cpp cpu_platform.cpp host.cpp packing.cpp)
target_link_libraries(gemmsmith_internal PUBLIC OpenMP::OpenMP_CXX)
