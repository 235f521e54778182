target_sources(gemmsmith_internal PRIVATE extent.cpp files.cpp names.cpp problem.cpp problem_text.cpp
                                          scales.cpp solution.cpp validate.cpp)
