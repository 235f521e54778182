target_sources(gemmsmith_internal PRIVATE
  buffer.cpp
  c_abi.cpp
  c_structures.cpp
  composition.cpp
  norm.cpp
  call_record.cpp
  environment.cpp
  matmul.cpp
  operand_check.cpp
  pack.cpp
  plan.cpp
  plan_cache.cpp
  platforms.cpp
  prediction.cpp
  quantize.cpp
  scratch.cpp
  selection.cpp
  shipped_tables.cpp
  table.cpp
  table_file.cpp
  tally.cpp
  tuning_table.cpp
)
set_source_files_properties(c_abi.cpp TARGET_DIRECTORY gemmsmith_internal
                            PROPERTIES COMPILE_DEFINITIONS GEMMSMITH_VERSION_TEXT="${PROJECT_VERSION}")
gemmsmith_embed_json(data/tables shipped_tables.inc shipped_tables.cpp)
