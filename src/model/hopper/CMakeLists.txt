target_sources(gemmsmith_internal PRIVATE config.cpp cost.cpp space.cpp)
