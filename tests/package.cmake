# Installs the build, builds the examples against that alone, then logs, tunes and verifies one of them.
# Takes -DSOURCE=, -DBUILD=, -DGENERATOR=, -DCOMPILER= and, for the kernel of examples/stages, -DNVCC=.
function(run)
  execute_process(COMMAND ${ARGV} WORKING_DIRECTORY ${scratch} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

set(scratch ${BUILD}/package-test)
file(REMOVE_RECURSE ${scratch})
file(MAKE_DIRECTORY ${scratch})
run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${scratch}/first OUTPUT_QUIET)
# An installation can be moved.
file(RENAME ${scratch}/first ${scratch}/prefix)
run(${CMAKE_COMMAND} -S ${SOURCE}/examples -B examples -G ${GENERATOR} -DCMAKE_CXX_COMPILER=${COMPILER}
    -DCMAKE_PREFIX_PATH=${scratch}/prefix --log-level=WARNING)
run(${CMAKE_COMMAND} --build examples)
run(examples/example-quantized)
run(prefix/libexec/gemmsmith/hipblaslt/hipblaslt-bench --device cpu -v OUTPUT_QUIET)

run(${CMAKE_COMMAND} -S ${SOURCE}/examples/c -B c -G ${GENERATOR} -DCMAKE_PREFIX_PATH=${scratch}/prefix
    "-DCMAKE_C_FLAGS=-std=c99 -pedantic -Wall -Wextra -Wstrict-prototypes -Werror" --log-level=WARNING)
run(${CMAKE_COMMAND} --build c)
run(c/example-c)

find_program(PKG_CONFIG pkg-config)
if(PKG_CONFIG)
  file(GLOB_RECURSE description ${scratch}/prefix/*/gemmsmith.pc)
  execute_process(COMMAND ${PKG_CONFIG} --cflags --libs ${description} OUTPUT_VARIABLE flags
                  COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(flags UNIX_COMMAND ${flags})
  run(cc ${SOURCE}/examples/c/linear.c ${flags} -o by-pkg-config)
  run(./by-pkg-config)
endif()

if(NVCC)
  run(${CMAKE_COMMAND} -S ${SOURCE}/examples/stages -B stages -G ${GENERATOR} -DCMAKE_CXX_COMPILER=${COMPILER}
      -DCMAKE_CUDA_COMPILER=${NVCC} -DCMAKE_CUDA_COMPILER_LAUNCHER=${SOURCE}/cmake/strict-ptxas
      -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH=${scratch}/prefix --log-level=WARNING)
  run(${CMAKE_COMMAND} --build stages)
endif()

run(${CMAKE_COMMAND} -E env GEMMSMITH_LOG=before.log examples/example-linear)
run(prefix/bin/gemmsmith tune before.log -o tuned)
run(${CMAKE_COMMAND} -E env GEMMSMITH_LOG=after.log GEMMSMITH_TABLE=tuned/table.json examples/example-linear)
run(prefix/bin/gemmsmith verify --table tuned/table.json after.log)
file(READ ${scratch}/after.log log)
if(NOT log MATCHES "source=table")
  message(FATAL_ERROR "The table was not applied:\n${log}")
endif()

# Profiles are built in, and one that is fitted can be used at once.
file(WRITE ${scratch}/times.csv "M,N,K,us\n1,4096,4096,15\n2048,4096,4096,150\n")
run(prefix/bin/gemmsmith calibrate --device mi300x times.csv -o fitted.json)
run(prefix/bin/gemmsmith explain --device fitted.json before.log)
