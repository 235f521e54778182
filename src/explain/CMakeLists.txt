target_sources(gemmsmith_internal PRIVATE
  explanation.cpp
  steps.cpp
)
