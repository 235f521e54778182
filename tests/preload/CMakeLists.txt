# A program that knows only NVIDIA's libraries, and stand-ins for those, for tests/programs/test_preload.py.
# Both are built from the real headers, and so check the preload library's own declarations.
find_path(GEMMSMITH_CUBLAS_HEADERS cublasLt.h HINTS ${CUDAToolkit_INCLUDE_DIRS} /usr/local/cuda/include)
if(NOT GEMMSMITH_CUBLAS_HEADERS)
  message(STATUS "gemmsmith: cuBLAS's headers were not found, so most tests of the preload library will skip")
  return()
endif()
include_directories(SYSTEM ${GEMMSMITH_CUBLAS_HEADERS})
add_compile_options(-O0)
set(CMAKE_CXX_VISIBILITY_PRESET default)
# LD_LIBRARY_PATH decides between the stand-ins and the real ones.
set(CMAKE_SKIP_BUILD_RPATH ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/stand-ins)

# As in the real libraries, each symbol's version is the library's name.
function(gemmsmith_stand_in name major)
  if(NOT TARGET stand-in-${name})
    add_library(stand-in-${name} OBJECT stand_in/${name}.cpp)
  endif()
  add_library(stand-in-${name}-${major} SHARED $<TARGET_OBJECTS:stand-in-${name}>)
  set_target_properties(stand-in-${name}-${major} PROPERTIES OUTPUT_NAME ${name} SUFFIX .so.${major})
  target_link_options(stand-in-${name}-${major} PRIVATE LINKER:--default-symver)
  target_link_libraries(stand-in-${name}-${major} PRIVATE ${ARGN} ${CMAKE_DL_LIBS})
endfunction()

add_library(cublas-program OBJECT cases.cpp product.cpp program.cpp)
target_include_directories(cublas-program PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
gemmsmith_stand_in(cuda 1)
foreach(major 12 13)
  gemmsmith_stand_in(cudart ${major} -Wl,--no-as-needed stand-in-cuda-1)
  gemmsmith_stand_in(cublasLt ${major})
  gemmsmith_stand_in(cublas ${major} stand-in-cublasLt-${major})
  # Python loads it, as it would PyTorch.
  add_library(cublas-program-${major} MODULE $<TARGET_OBJECTS:cublas-program>
              $<FILTER:$<TARGET_OBJECTS:gemmsmith_internal>,INCLUDE,/reference/encoding>)
  add_dependencies(cublas-program-${major} gemmsmith_internal)
  target_link_libraries(cublas-program-${major} PRIVATE stand-in-cublas-${major} stand-in-cublasLt-${major}
                                                        stand-in-cudart-${major} Threads::Threads)
  target_link_options(cublas-program-${major} PRIVATE LINKER:-Bsymbolic)
  set_target_properties(cublas-program-${major} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endforeach()
