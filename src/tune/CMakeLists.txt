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
gemmsmith_cold(${sources})
