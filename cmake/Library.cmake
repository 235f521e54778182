# The shared library, and what `cmake --install` puts in place for find_package(gemmsmith).
include(CMakePackageConfigHelpers)

add_library(gemmsmith SHARED $<TARGET_OBJECTS:gemmsmith_internal>)
add_library(gemmsmith::gemmsmith ALIAS gemmsmith)
target_link_libraries(gemmsmith PRIVATE gemmsmith_internal)
target_include_directories(gemmsmith PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                            $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>
                                            $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(gemmsmith PUBLIC cxx_std_20)
# Nothing of the static CUDA runtime, or of any template, may stand in for the host program's own copy.
set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
target_link_options(gemmsmith PRIVATE LINKER:--version-script=${exports},--gc-sections,--no-undefined)
set_target_properties(gemmsmith PROPERTIES LINKER_LANGUAGE CXX LINK_DEPENDS ${exports} VERSION ${PROJECT_VERSION}
                                           SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/gemmsmith)
write_basic_package_version_file(gemmsmith-config-version.cmake COMPATIBILITY SameMinorVersion)
install(TARGETS gemmsmith EXPORT gemmsmith)
install(TARGETS gemmsmith-cli gemmsmith-bench)
# In a folder of its own, so that it stands in for AMD's program only on a PATH that asks for it.
set(link_dir ${CMAKE_INSTALL_LIBEXECDIR}/gemmsmith/hipblaslt)
file(RELATIVE_PATH link_target /${link_dir} /${CMAKE_INSTALL_BINDIR}/gemmsmith-bench)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${link_dir})
file(CREATE_LINK ${link_target} ${PROJECT_BINARY_DIR}/${link_dir}/hipblaslt-bench SYMBOLIC)
install(DIRECTORY ${PROJECT_BINARY_DIR}/${link_dir}/ DESTINATION ${link_dir})
install(TARGETS gemmsmith-preload LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY include/gemmsmith TYPE INCLUDE)
if(GEMMSMITH_CUDA)
  # For Hopper kernels of the user's own.
  add_library(stages INTERFACE)
  add_library(gemmsmith::stages ALIAS stages)
  target_link_libraries(stages INTERFACE gemmsmith)
  target_compile_options(
    stages INTERFACE "$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20;--expt-relaxed-constexpr;-gencode=arch=compute_90a$<COMMA>code=sm_90a>")
  install(TARGETS stages EXPORT gemmsmith)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/include/gemmsmith TYPE INCLUDE)
endif()
install(EXPORT gemmsmith NAMESPACE gemmsmith:: FILE gemmsmith-config.cmake DESTINATION ${package_dir})
install(FILES ${PROJECT_BINARY_DIR}/gemmsmith-config-version.cmake DESTINATION ${package_dir})
file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH includes_from_prefix ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/gemmsmith.pc.in gemmsmith.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/gemmsmith.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES LICENSE TYPE DOC)
