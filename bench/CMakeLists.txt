add_executable(gemmsmith-selection-bench selection.cpp)
target_link_libraries(gemmsmith-selection-bench PRIVATE gemmsmith_internal)

add_executable(gemmsmith-hopper-fit hopper_fit.cpp)
target_link_libraries(gemmsmith-hopper-fit PRIVATE gemmsmith_internal)

add_executable(gemmsmith-layer-sweep layer_sweep.cpp)
target_link_libraries(gemmsmith-layer-sweep PRIVATE gemmsmith_internal)

add_executable(gemmsmith-shipped-rows shipped_rows.cpp)
target_link_libraries(gemmsmith-shipped-rows PRIVATE gemmsmith_internal)
