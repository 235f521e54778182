target_sources(gemmsmith_internal PRIVATE
  code_tables.cpp
  cpu_backend.cpp
  cpu_platform.cpp
  grouped_launcher.cpp
  host.cpp
  input.cpp
  simd/kernels.cpp
  launcher.cpp
  layer.cpp
  packing.cpp
  parallel.cpp
  peers.cpp
  normalize.cpp
  quantize.cpp
  scratch.cpp
  square_product.cpp
  subnormals.cpp
  tile.cpp
  tile_product.cpp
  units/amx.cpp
  units/vnni.cpp
)
target_link_libraries(gemmsmith_internal PUBLIC OpenMP::OpenMP_CXX)
# Only Highway's headers are used, so programs do not need its library.
target_include_directories(gemmsmith_internal SYSTEM
                           PRIVATE $<TARGET_PROPERTY:hwy::hwy,INTERFACE_INCLUDE_DIRECTORIES>)
# The compiler must not fuse a product and a sum of its own accord: every path has to round alike.
set_source_files_properties(simd/kernels.cpp TARGET_DIRECTORY gemmsmith_internal
                            PROPERTIES COMPILE_OPTIONS "-ffp-contract=off")
if(GEMMSMITH_SANITIZE OR CMAKE_BUILD_TYPE STREQUAL Debug)
  # Intrinsics need their constants folded. Checks of more than the addresses would keep the register tiles in
  # memory, and add minutes of compile time. So would inlining the checks.
  set_property(SOURCE simd/kernels.cpp TARGET_DIRECTORY gemmsmith_internal APPEND PROPERTY COMPILE_OPTIONS
               -O1 -fno-sanitize=undefined -fno-sanitize-address-use-after-scope -U_GLIBCXX_ASSERTIONS
               $<$<CXX_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0>)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  # Highway marks its functions so, and GCC inlines them into the standard library's only if those match.
  # No such instruction is used.
  set_property(SOURCE simd/kernels.cpp TARGET_DIRECTORY gemmsmith_internal APPEND
               PROPERTY COMPILE_OPTIONS -march=armv8-a+crypto)
endif()
