target_sources(gemmsmith_internal PRIVATE
  arena.cpp
  fixture.cpp
  guarded_buffer.cpp
  test_data.cpp
  testbed.cpp
  timer.cpp
)
