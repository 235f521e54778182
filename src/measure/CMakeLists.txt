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
# These are not hot, so they are built for a short build.
set_source_files_properties(crowding.cpp evidence.cpp roofline.cpp
                            TARGET_DIRECTORY gemmsmith_internal PROPERTIES COMPILE_OPTIONS -Og)
