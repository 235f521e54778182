target_sources(gemmsmith_internal PRIVATE
  bench.cpp
  efficiency.cpp
  json.cpp layer.cpp
  peer.cpp
  session.cpp
  suite.cpp
  summary.cpp
  sweep_file.cpp
  wide_suite.cpp
)
