target_sources(gemmsmith_internal PRIVATE
  blas_call.cpp
  csv.cpp
  cublaslt_log.cpp
  fields.cpp
  hipblaslt/call.cpp
  hipblaslt/tuning_file.cpp
  json.cpp
  line_reader.cpp
  log_line.cpp
  model_config.cpp
  problem_cells.cpp
  reading.cpp
  rocm_fields.cpp
  rocm_logs.cpp
  scanner.cpp
  shape_list.cpp
  sheet.cpp
  sweep_file.cpp
  timings.cpp
  tunableop.cpp
  type_names.cpp
  workload.cpp
)
set_source_files_properties(json.cpp TARGET_DIRECTORY gemmsmith_internal PROPERTIES COMPILE_OPTIONS -Og)
