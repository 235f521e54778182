set(sources
  calibration.cpp
  named_times.cpp
  timings.cpp
)
target_sources(gemmsmith_internal PRIVATE ${sources})
gemmsmith_cold(${sources})
