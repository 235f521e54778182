target_sources(gemmsmith_internal PRIVATE descriptors.cpp driver.cpp graphs.cpp hooks.cpp request.cpp route.cpp
                                          watched_run.cpp)
