target_sources(gemmsmith_internal PRIVATE dtype.cpp)
