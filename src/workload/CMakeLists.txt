target_sources(gemmsmith_internal PRIVATE
  band.cpp
  blas_call.cpp
  config_reader.cpp
  csv_reader.cpp
  cublas_log.cpp
  cublaslt_log.cpp
  fmoe_row.cpp
  grouped_call.cpp
  hipblaslt_call.cpp
  job.cpp
  left_out.cpp
  log_line.cpp
  log_reader.cpp
  model_reader.cpp
  models/calls.cpp
  models/deployment.cpp
  models/description.cpp
  models/families.cpp
  models/products.cpp
  models/quantization.cpp
  reading.cpp
  rocm_fields.cpp
  rocm_logs.cpp
  scan.cpp
  scanner.cpp
  shape_list.cpp
  torch_operator.cpp
  trace_reader.cpp
  tracelens_sheet.cpp
  tunableop_log.cpp
  type_names.cpp
  vllm_config.cpp
  workload.cpp
  yaml_reader.cpp
  yaml_shapes.cpp
)
# These are not hot, so they are built for a short build.
set_source_files_properties(hipblaslt_call.cpp job.cpp model_reader.cpp models/description.cpp models/families.cpp
                            tracelens_sheet.cpp vllm_config.cpp
                            TARGET_DIRECTORY gemmsmith_internal PROPERTIES COMPILE_OPTIONS -Og)
