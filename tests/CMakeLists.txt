# One program, with a folder for each layer. Tests that need a GPU have "Gpu" in their names and skip without one.
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(gemmsmith-tests ${test_sources})
target_include_directories(gemmsmith-tests PRIVATE .)
target_link_libraries(gemmsmith-tests PRIVATE gemmsmith_internal GTest::gmock GTest::gtest_main)
target_compile_options(gemmsmith-tests PRIVATE -O0)
add_test(NAME gemmsmith-tests COMMAND gemmsmith-tests)
