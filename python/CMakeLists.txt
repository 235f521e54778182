# Lays the package out in build/python, from where it can be imported, and installs it into a wheel.
# FindPython and nanobind would keep the headers and the suffix of the interpreter that was named before.
if(DEFINED Python_EXECUTABLE)
  get_cmake_property(cached CACHE_VARIABLES)
  list(FILTER cached INCLUDE REGEX "^(_Python_|NB_|nanobind_DIR$)")
  foreach(name IN LISTS cached)
    get_property(help CACHE ${name} PROPERTY HELPSTRING)
    if(NOT help MATCHES "specified on the command line")
      unset(${name} CACHE)
    endif()
  endforeach()
endif()
find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                  OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind CONFIG QUIET)
endif()
if(NOT nanobind_FOUND OR nanobind_VERSION VERSION_LESS 2.10)
  if(SKBUILD)
    message(FATAL_ERROR "gemmsmith: the package needs the headers of Python 3.10 or later, and nanobind 2.10 or later")
  endif()
  message(STATUS "gemmsmith: no Python with nanobind was found, so the Python package is left out")
  return()
endif()

# Our warnings are not for other people's code.
get_directory_property(our_options COMPILE_OPTIONS)
set_directory_properties(PROPERTIES COMPILE_OPTIONS -w)
# The stable ABI reaches Python's objects through more calls, so only a wheel that asks for it gets it.
if(SKBUILD_SABI_COMPONENT)
  set(abi STABLE_ABI)
endif()
nanobind_add_module(gemmsmith-core ${abi} NB_SUPPRESS_WARNINGS NB_DOMAIN gemmsmith core.cpp)
set(package ${CMAKE_CURRENT_BINARY_DIR}/gemmsmith)
set_target_properties(gemmsmith-core PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package}
                                                BUILD_RPATH $ORIGIN/../../lib INSTALL_RPATH $ORIGIN/lib)
get_target_property(options gemmsmith-core COMPILE_OPTIONS)
list(REMOVE_ITEM options -w)
set_target_properties(gemmsmith-core PROPERTIES COMPILE_OPTIONS "${our_options};${options}")
target_compile_definitions(gemmsmith-core PRIVATE GEMMSMITH_VERSION_TEXT="${PROJECT_VERSION}")
target_link_libraries(gemmsmith-core PRIVATE gemmsmith)
# A RUNPATH would hide the interpreter's own search path. Under conda that leads to a newer libstdc++, without which
# PyTorch cannot be imported after us.
target_link_options(gemmsmith-core PRIVATE LINKER:--disable-new-dtags)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     gemmsmith/*.py gemmsmith/*.pyi gemmsmith/py.typed)
foreach(source IN LISTS sources)
  add_custom_command(OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/${source} DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${source}
                     COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/${source} ${source})
endforeach()
list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
add_custom_target(gemmsmith-python ALL DEPENDS ${sources})
add_dependencies(gemmsmith-python gemmsmith-core gemmsmith-cli gemmsmith-bench)
# The package looks for the programs in its own folder, which is where a wheel has them.
file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ../../bin ${package}/bin SYMBOLIC)

if(GEMMSMITH_TESTS)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import ml_dtypes, pytest" RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    message(STATUS "gemmsmith: pytest or ml_dtypes was not found, so the tests of the Python package are left out")
  else()
    add_test(NAME python COMMAND ${Python_EXECUTABLE} -m pytest -q WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(python PROPERTIES ENVIRONMENT PYTHONPATH=${CMAKE_CURRENT_BINARY_DIR})
  endif()
endif()

if(SKBUILD)
  install(TARGETS gemmsmith-core LIBRARY DESTINATION .)
  get_target_property(fmt_type fmt::fmt TYPE)
  if(fmt_type STREQUAL SHARED_LIBRARY)
    install(IMPORTED_RUNTIME_ARTIFACTS fmt::fmt)
  endif()
endif()
