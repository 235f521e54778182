target_sources(gemmsmith_internal PRIVATE
  arena.cpp
  crowding.cpp
  device_routes.cpp
  evidence.cpp
  fixture.cpp
  guarded_buffer.cpp
  roofline.cpp
  routing.cpp
  test_data.cpp
  testbed.cpp
  timer.cpp
)
gemmsmith_cold(crowding.cpp evidence.cpp roofline.cpp)
