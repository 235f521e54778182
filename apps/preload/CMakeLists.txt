# What `gemmsmith capture` and `gemmsmith run` put into LD_PRELOAD. It needs nothing but the C library.
include_directories(${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
add_compile_options(-fno-exceptions)

add_library(gemmsmith-preload MODULE loader.cpp)
target_compile_definitions(gemmsmith-preload PRIVATE GEMMSMITH_LIBRARY="$<TARGET_SONAME_FILE_NAME:gemmsmith>")
foreach(major 12 13)
  add_library(gemmsmith-wrappers-${major} OBJECT wrappers.cpp)
  target_compile_definitions(gemmsmith-wrappers-${major} PRIVATE GEMMSMITH_CUDA_MAJOR=${major})
  target_link_libraries(gemmsmith-preload PRIVATE gemmsmith-wrappers-${major})
endforeach()

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_libraries(gemmsmith-preload PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(gemmsmith-preload PRIVATE LINKER:--version-script=${exports},--as-needed,--no-undefined)
set_target_properties(gemmsmith-preload PROPERTIES LINK_DEPENDS ${exports})
add_dependencies(gemmsmith-preload gemmsmith)
