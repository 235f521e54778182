add_executable(gemmsmith-cli
  analyze.cpp
  bench.cpp
  bench_problems.cpp
  calibrate.cpp
  capture.cpp
  command_line.cpp
  devices.cpp
  explain.cpp
  export.cpp
  input_flags.cpp
  main.cpp
  merge.cpp
  preload_library.cpp
  problem_flags.cpp
  quicktune_flags.cpp
  run.cpp
  shapes.cpp
  tune.cpp
  verify.cpp
  worker.cpp
)
set_target_properties(gemmsmith-cli PROPERTIES OUTPUT_NAME gemmsmith)
target_link_libraries(gemmsmith-cli PRIVATE gemmsmith_internal CLI11::CLI11)
# Nothing here is hot, and CLI11 is slow to compile at -O2. At -O0, though, the linker would give the whole
# program this target's slow copies of the standard library's templates.
target_compile_options(gemmsmith-cli PRIVATE -Og)
set_source_files_properties(command_line.cpp devices.cpp PROPERTIES
                            COMPILE_DEFINITIONS GEMMSMITH_VERSION_TEXT="${PROJECT_VERSION}")

file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_property(SOURCE preload_library.cpp PROPERTY COMPILE_DEFINITIONS GEMMSMITH_INSTALLED_LIBRARIES="${libraries}"
                                        GEMMSMITH_PRELOAD_LIBRARY="$<TARGET_FILE_NAME:gemmsmith-preload>")
