target_sources(gemmsmith_internal PRIVATE extent.cpp features.cpp files.cpp names.cpp operands.cpp problem.cpp problem_text.cpp prologue.cpp
                                          scales.cpp solution.cpp utf8.cpp validate.cpp validate_groups.cpp)
set_source_files_properties(utf8.cpp TARGET_DIRECTORY gemmsmith_internal PROPERTIES COMPILE_OPTIONS -O3)
