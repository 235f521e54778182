target_sources(gemmsmith_internal PRIVATE choice.cpp config.cpp cost.cpp direct.cpp direct_cost.cpp figures.cpp
                                          kernel_cost.cpp pipeline.cpp space.cpp)
# Square roots then need no branch. Fused operations could round the same prediction in two ways.
set_source_files_properties(choice.cpp cost.cpp direct_cost.cpp kernel_cost.cpp TARGET_DIRECTORY gemmsmith_internal
                            PROPERTIES COMPILE_OPTIONS "-fno-math-errno;-ffp-contract=off"
                                       SKIP_PRECOMPILE_HEADERS ON)
