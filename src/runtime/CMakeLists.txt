target_sources(gemmsmith_internal PRIVATE
  buffer.cpp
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
  selection.cpp
  shipped_tables.cpp
  table.cpp
  table_file.cpp
  tuning_table.cpp
)
gemmsmith_embed_json(data/tables shipped_tables.inc shipped_tables.cpp)
