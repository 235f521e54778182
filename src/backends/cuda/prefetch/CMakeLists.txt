target_sources(gemmsmith_internal PRIVATE branch.cpp)
gemmsmith_kernels(SOURCES kernel.cu OPTIONS -gencode=arch=compute_90a,code=sm_90a)
