add_subdirectory(hopper)

target_sources(gemmsmith_internal PRIVATE calibrated.cpp gpu_device.cpp groups/even_routing.cpp)
target_sources(gemmsmith_internal PRIVATE cpu/config.cpp cpu/cost.cpp cpu/search.cpp cpu/squares.cpp)

gemmsmith_embed_json(data/profiles built_in_profiles.inc profile.cpp)
target_sources(gemmsmith_internal PRIVATE profile.cpp tiles/cost.cpp)
gemmsmith_cold(profile.cpp)
