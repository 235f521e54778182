add_executable(gemmsmith-selection-bench selection.cpp)
target_link_libraries(gemmsmith-selection-bench PRIVATE gemmsmith_internal)
