target_sources(gemmsmith_internal PRIVATE descriptors.cpp driver.cpp graphs.cpp hooks.cpp request.cpp route.cpp
                                          tally.cpp watched_run.cpp)
