target_sources(gemmsmith_internal PRIVATE algorithm.cpp backend.cpp composition.cpp launcher.cpp library.cpp operation.cpp)
set_source_files_properties(library.cpp TARGET_DIRECTORY gemmsmith_internal
                            PROPERTIES COMPILE_DEFINITIONS GEMMSMITH_TOOLKIT_LIB="${CUDAToolkit_LIBRARY_DIR}")
