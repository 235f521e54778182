add_executable(gemmsmith-cli
  analyze.cpp
  bench.cpp
  bench_problems.cpp
  calibrate.cpp
  capture.cpp
  child.cpp
  command_line.cpp
  devices.cpp
  explain.cpp
  export.cpp
  input_flags.cpp
  main.cpp
  merge.cpp
  problem_flags.cpp
  quicktune_flags.cpp
  run.cpp
  shapes.cpp
  tune.cpp
  verify.cpp
  watched_run.cpp
  worker.cpp
)
set_target_properties(gemmsmith-cli PROPERTIES OUTPUT_NAME gemmsmith)
target_link_libraries(gemmsmith-cli PRIVATE gemmsmith_internal CLI11::CLI11)
# Nothing here is hot, and CLI11 is slow to compile at -O2. At -O0, though, the linker would give the whole
# program this target's slow copies of the standard library's templates.
target_compile_options(gemmsmith-cli PRIVATE -Og)
set_source_files_properties(command_line.cpp devices.cpp PROPERTIES
                            COMPILE_DEFINITIONS GEMMSMITH_VERSION_TEXT="${PROJECT_VERSION}")

# Apart from its program, so that it can be fuzzed.
add_library(gemmsmith_bench_arguments STATIC hipblaslt_bench/arguments.cpp)
target_include_directories(gemmsmith_bench_arguments INTERFACE .)
target_link_libraries(gemmsmith_bench_arguments PUBLIC gemmsmith_internal)
target_compile_options(gemmsmith_bench_arguments PRIVATE -Og)
add_executable(gemmsmith-bench hipblaslt_bench/main.cpp)
target_link_libraries(gemmsmith-bench PRIVATE gemmsmith_bench_arguments)
target_compile_options(gemmsmith-bench PRIVATE -Og)

add_subdirectory(preload)
file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_property(SOURCE watched_run.cpp PROPERTY COMPILE_DEFINITIONS GEMMSMITH_INSTALLED_LIBRARIES="${libraries}"
                                    GEMMSMITH_PRELOAD_LIBRARY="$<TARGET_FILE_NAME:gemmsmith-preload>")
