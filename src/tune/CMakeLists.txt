target_sources(gemmsmith_internal PRIVATE
  arena.cpp
  bench.cpp
  bench_json.cpp
  bench_peer.cpp
  bench_report.cpp
  bench_suite.cpp
  efficiency.cpp
  explanation.cpp
  fixture.cpp
  guarded_buffer.cpp
  test_data.cpp
  testbed.cpp
  timer.cpp
)

# The tuner. It spends its time waiting for workers, so it is built for a short build.
set(tuner_sources
  agenda.cpp
  analysis.cpp
  analysis_text.cpp
  channel.cpp
  calibration.cpp
  charts.cpp
  conditions.cpp
  coverage.cpp
  crowding.cpp
  evidence.cpp
  field.cpp
  folder.cpp
  job.cpp
  journal.cpp
  replay.cpp
  report.cpp
  rocm/aiter_prediction.cpp
  rocm/aiter_tables.cpp
  rocm/clock_pin.cpp
  rocm/driver.cpp
  rocm/program.cpp
  rocm/quicktune.cpp
  roofline.cpp
  search.cpp
  shard.cpp
  station.cpp
  tables.cpp
  tuner.cpp
  worker.cpp
)
target_sources(gemmsmith_internal PRIVATE ${tuner_sources})
set_source_files_properties(${tuner_sources} TARGET_DIRECTORY gemmsmith_internal PROPERTIES COMPILE_OPTIONS -Og)
