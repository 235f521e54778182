target_sources(gemmsmith_internal PRIVATE
  arena.cpp
  bench.cpp
  bench_json.cpp
  bench_peer.cpp
  bench_report.cpp
  bench_suite.cpp
  efficiency.cpp
  fixture.cpp
  guarded_buffer.cpp
  test_data.cpp
  testbed.cpp
  timer.cpp
)
