add_subdirectory(hopper)

target_sources(gemmsmith_internal PRIVATE gpu_device.cpp)
target_sources(gemmsmith_internal PRIVATE cpu_config.cpp cpu_cost.cpp cpu_search.cpp)

# The profiles are built in, so that the library needs no files beside it.
file(GLOB profile_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/data/profiles/*.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${profile_files})
foreach(file IN LISTS profile_files)
  cmake_path(GET file STEM id)
  file(READ ${file} text)
  string(APPEND profiles "{\"${id}\", R\"json(${text})json\"},\n")
endforeach()
file(CONFIGURE OUTPUT built_in_profiles.inc CONTENT "@profiles@" @ONLY)
target_sources(gemmsmith_internal PRIVATE profile.cpp tile_cost.cpp)
set_source_files_properties(profile.cpp TARGET_DIRECTORY gemmsmith_internal
                            PROPERTIES COMPILE_OPTIONS -O0 INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
