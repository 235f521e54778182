target_sources(gemmsmith_internal PRIVATE
  json.cpp
  sheet.cpp
)
set_source_files_properties(json.cpp TARGET_DIRECTORY gemmsmith_internal PROPERTIES COMPILE_OPTIONS -O0)
