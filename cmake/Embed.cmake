# Builds a folder of JSON files into the library, so that it needs no files beside it. `source` includes
# `output`, which lists them as {"name", "text"} pairs.
function(gemmsmith_embed_json folder output source)
  file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.json)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(pairs "")
  foreach(file IN LISTS files)
    cmake_path(GET file STEM name)
    file(READ ${file} text)
    string(APPEND pairs "{\"${name}\", R\"json(${text})json\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${output} CONTENT "@pairs@" @ONLY)
  set_source_files_properties(${source} TARGET_DIRECTORY gemmsmith_internal
                              PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
