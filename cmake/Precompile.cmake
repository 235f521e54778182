# Parsing the standard library is half of a small file's compile time, so the large targets do it once.
set(common_headers
    fmt/format.h fmt/ranges.h algorithm array chrono cmath filesystem fstream functional map memory mutex numeric
    optional random ranges set span sstream string unordered_map variant vector)

function(gemmsmith_precompile target)
  foreach(header IN LISTS common_headers ARGN)
    target_precompile_headers(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<${header}$<ANGLE-R>>")
  endforeach()
  # A file with options of its own may have to parse them again.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Wno-error=invalid-pch>)
endfunction()

gemmsmith_precompile(gemmsmith_internal)
gemmsmith_precompile(gemmsmith-cli)
if(GEMMSMITH_TESTS)
  gemmsmith_precompile(gemmsmith-tests gmock/gmock.h)
endif()
