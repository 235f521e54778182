add_executable(gemmsmith-bench main.cpp)
target_link_libraries(gemmsmith-bench PRIVATE gemmsmith_internal)
target_compile_options(gemmsmith-bench PRIVATE -Og)
