set(sources
  analysis.cpp
  analysis_text.cpp
  charts.cpp
  coverage.cpp
  html.cpp
  shapes.cpp
  trace_comparison.cpp
)
target_sources(gemmsmith_internal PRIVATE ${sources})
gemmsmith_cold(${sources})
