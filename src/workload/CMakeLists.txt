target_sources(gemmsmith_internal PRIVATE
  aiter/config.cpp
  aiter/kernel_name.cpp
  aiter/tuned_csv.cpp
  blas_call.cpp
  csv.cpp
  cublaslt_log.cpp
  fields.cpp
  hipblaslt/call.cpp
  hipblaslt/output.cpp
  hipblaslt/quicktune_csv.cpp
  hipblaslt/tuning_file.cpp
  json.cpp
  left_out.cpp
  line_reader.cpp
  log_line.cpp
  model_config.cpp
  model_quantization.cpp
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
  tunableop_results.cpp
  type_names.cpp
  workload.cpp
  yaml.cpp
  yaml_shapes.cpp
)
target_link_libraries(gemmsmith_internal PRIVATE yaml)
# None of these is hot, so they are built for a short build.
file(GLOB exchanged_formats hipblaslt/*.cpp aiter/*.cpp tunableop_results.cpp)
set_source_files_properties(json.cpp ${exchanged_formats} TARGET_DIRECTORY gemmsmith_internal PROPERTIES COMPILE_OPTIONS -Og)
