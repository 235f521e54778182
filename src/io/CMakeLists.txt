target_sources(gemmsmith_internal PRIVATE
  channel.cpp
  child.cpp
  columns.cpp
  csv.cpp
  exported_files.cpp
  fields.cpp
  file_lock.cpp
  json.cpp
  json_stream.cpp
  line_reader.cpp
  problem_cells.cpp
  program.cpp
  sheet.cpp
  unpacked_input.cpp
  yaml.cpp
)
target_link_libraries(gemmsmith_internal PRIVATE yaml zlibstatic)
gemmsmith_cold(channel.cpp child.cpp columns.cpp exported_files.cpp file_lock.cpp json.cpp program.cpp)
