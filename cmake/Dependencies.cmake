# Each library comes from the system if it is there, and from a pinned release otherwise.
find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

include(FetchContent)

# SET lists the NAME=VALUE options of the library's own build.
function(gemmsmith_find_or_fetch package least_version repository tag)
  cmake_parse_arguments(PARSE_ARGV 4 arg "" "" SET)
  find_package(${package} ${least_version} CONFIG QUIET)
  if(${package}_FOUND)
    return()
  endif()
  message(STATUS "gemmsmith: ${package} ${least_version} or later was not found, so ${repository} ${tag} is fetched")
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  set(BUILD_SHARED_LIBS OFF)
  foreach(setting IN LISTS arg_SET)
    string(REPLACE "=" ";" setting ${setting})
    set(${setting} CACHE BOOL "" FORCE)
  endforeach()
  # A subfolder without a build file keeps FetchContent from adding the library to `all` and `install`.
  FetchContent_Declare(${package} GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag}
                       GIT_SHALLOW ON SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(${package})
  string(TOLOWER ${package} name)
  # Our warnings are not for other people's code.
  get_directory_property(our_options COMPILE_OPTIONS)
  set_directory_properties(PROPERTIES COMPILE_OPTIONS -w)
  add_subdirectory(${${name}_SOURCE_DIR} ${${name}_BINARY_DIR} EXCLUDE_FROM_ALL)
  set_directory_properties(PROPERTIES COMPILE_OPTIONS "${our_options}")
  include_directories(SYSTEM ${${name}_SOURCE_DIR} ${${name}_SOURCE_DIR}/include)
endfunction()

gemmsmith_find_or_fetch(fmt 9 fmtlib/fmt 9.1.0)
gemmsmith_find_or_fetch(nlohmann_json 3.10 nlohmann/json v3.11.2)
gemmsmith_find_or_fetch(CLI11 2.1 CLIUtils/CLI11 v2.1.2)
gemmsmith_find_or_fetch(hwy 1.0.3 google/highway 1.0.3
                        SET HWY_ENABLE_CONTRIB=OFF HWY_ENABLE_EXAMPLES=OFF HWY_ENABLE_TESTS=OFF)
if(GEMMSMITH_TESTS)
  gemmsmith_find_or_fetch(GTest 1.11 google/googletest release-1.12.1)
endif()
if(NOT TARGET hwy::hwy)
  add_library(hwy::hwy ALIAS hwy)
endif()
