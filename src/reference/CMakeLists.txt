target_sources(gemmsmith_internal PRIVATE checker.cpp encoding.cpp factor.cpp groups.cpp hidden.cpp layer.cpp layout.cpp oracle.cpp
                                          product.cpp prologue.cpp sample.cpp steps.cpp sum.cpp)
target_link_libraries(gemmsmith_internal PUBLIC OpenMP::OpenMP_CXX)
