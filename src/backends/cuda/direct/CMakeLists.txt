target_sources(gemmsmith_internal PRIVATE family.cpp)
gemmsmith_kernels(SOURCES kernels.cu OPTIONS -gencode=arch=compute_90a,code=sm_90a)
