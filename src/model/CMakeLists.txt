add_subdirectory(hopper)

target_sources(gemmsmith_internal PRIVATE gpu_device.cpp)
target_sources(gemmsmith_internal PRIVATE cpu_config.cpp cpu_cost.cpp cpu_search.cpp)

gemmsmith_embed_json(data/profiles built_in_profiles.inc profile.cpp)
target_sources(gemmsmith_internal PRIVATE profile.cpp tile_cost.cpp)
set_source_files_properties(profile.cpp TARGET_DIRECTORY gemmsmith_internal PROPERTIES COMPILE_OPTIONS -Og)
