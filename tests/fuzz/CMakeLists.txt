# scripts/fuzz builds and runs it.
if(GEMMSMITH_SANITIZE MATCHES fuzzer)
  add_executable(gemmsmith-fuzz entry.cpp parsers.cpp)
  target_link_options(gemmsmith-fuzz PRIVATE -fsanitize=fuzzer)
else()
  # Keeps it in sight of clang-tidy.
  add_library(gemmsmith-fuzz OBJECT EXCLUDE_FROM_ALL entry.cpp)
endif()
target_include_directories(gemmsmith-fuzz PRIVATE ..)
target_link_libraries(gemmsmith-fuzz PRIVATE gemmsmith_internal GTest::gtest)
