add_subdirectory(gemmsmith)
add_subdirectory(hipblaslt_bench)
add_subdirectory(preload)
