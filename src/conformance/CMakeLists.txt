set(sources cases.cpp expert_cases.cpp expert_suites.cpp router_suites.cpp runner.cpp self_test.cpp suites.cpp weight_suites.cpp)
target_sources(gemmsmith_internal PRIVATE ${sources})
gemmsmith_cold(${sources})
