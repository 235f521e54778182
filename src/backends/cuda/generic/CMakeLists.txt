target_sources(gemmsmith_internal PRIVATE family.cpp)
# One pass of the front end serves every card.
gemmsmith_kernels(
  SOURCES kernels.cu
  OPTIONS -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_80,code=sm_90
          -gencode=arch=compute_80,code=compute_80)
