target_sources(gemmsmith_internal PRIVATE checker.cpp encoding.cpp layout.cpp oracle.cpp sum.cpp)
target_link_libraries(gemmsmith_internal PUBLIC OpenMP::OpenMP_CXX)
