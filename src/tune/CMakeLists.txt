set(sources
  agenda.cpp
  analyze.cpp
  candidate_set.cpp
  conditions.cpp
  folder.cpp
  journal.cpp
  method.cpp
  search.cpp
  serve.cpp
  shard.cpp
  tables.cpp
  tuner.cpp
  worker_process.cpp
)
target_sources(gemmsmith_internal PRIVATE ${sources})
# The tuner spends its time waiting for workers, so it is built for a short build.
set_source_files_properties(${sources} TARGET_DIRECTORY gemmsmith_internal PROPERTIES COMPILE_OPTIONS -Og)
