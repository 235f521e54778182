target_sources(gemmsmith_internal PRIVATE checker.cpp encoding.cpp layout.cpp oracle.cpp prologue.cpp sum.cpp)
target_link_libraries(gemmsmith_internal PUBLIC OpenMP::OpenMP_CXX)
