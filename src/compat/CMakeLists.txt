set(sources
  aiter/config.cpp
  aiter/export.cpp
  aiter/kernel_name.cpp
  aiter/prediction.cpp
  aiter/summary.cpp
  aiter/tables.cpp
  aiter/tuned_csv.cpp
  hipblaslt/arguments.cpp
  hipblaslt/clock_pin.cpp
  hipblaslt/coverage.cpp
  hipblaslt/driver.cpp
  hipblaslt/output.cpp
  hipblaslt/override_file.cpp
  hipblaslt/replay.cpp
  hipblaslt/session.cpp
  hipblaslt/tuning_file.cpp
  quicktune/files.cpp
  quicktune/result_csv.cpp
  tunableop/results.cpp
)
target_sources(gemmsmith_internal PRIVATE ${sources})
# Nothing here is hot, so it is built for a short build.
set_source_files_properties(${sources} TARGET_DIRECTORY gemmsmith_internal PROPERTIES COMPILE_OPTIONS -Og)
