# The host code needs nothing of ROCm, so every build has it. Without code objects it offers no device.
target_sources(gemmsmith_internal PRIVATE
  candidates.cpp
  code_objects.cpp
  config.cpp
  first_use.cpp
  hardware.cpp
  hip_platform.cpp
  launches.cpp
  module.cpp
  recording.cpp
  runtime.cpp
)
if(NOT GEMMSMITH_HIP)
  return()
endif()

# The assembly is kept for tests/programs/test_hip.py. Version 5 of the format loads on every ROCm from 6 on.
# Machine LICM would keep the epilogue's constants in registers throughout, and spill for them.
set(source ${CMAKE_CURRENT_SOURCE_DIR}/kernels/entry_points.hip)
# With only the device's side to compile, clang writes no list of dependencies.
file(GLOB headers CONFIGURE_DEPENDS kernels/*.hpp ../*.hpp ../experts/*.hpp ${PROJECT_SOURCE_DIR}/include/gemmsmith/*.hpp
     ${PROJECT_SOURCE_DIR}/include/gemmsmith/stages/common/*.hpp)
set(code_objects "")
foreach(target gfx942 gfx950 gfx1201)
  add_custom_command(
    OUTPUT ${target}.hsaco
    BYPRODUCTS ${target}.s
    COMMAND ${GEMMSMITH_HIP_COMPILER} -x hip --offload-arch=${target} --offload-device-only --no-gpu-bundle-output
            -nogpuinc -nogpulib -mcode-object-version=5 -std=c++20 -O2 -ffp-contract=on -fno-strict-aliasing
            -flax-vector-conversions=all -mllvm -disable-machine-licm -Wall -Wextra -Wno-missing-field-initializers
            -Wno-unused-command-line-argument $<$<BOOL:${GEMMSMITH_WERROR}>:-Werror> -DGEMMSMITH_TARGET=${target}
            -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src -S ${source} -o ${target}.s
    COMMAND ${GEMMSMITH_HIP_COMPILER} --target=amdgcn-amd-amdhsa -mcpu=${target} -mcode-object-version=5 -nogpulib
            -Wno-unused-command-line-argument ${target}.s -o ${target}.hsaco
    DEPENDS ${source} ${headers}
    COMMENT "Compiling the HIP kernels for ${target}"
    COMMAND_EXPAND_LISTS VERBATIM)
  list(APPEND code_objects ${CMAKE_CURRENT_BINARY_DIR}/${target}.hsaco)
endforeach()
add_custom_target(gemmsmith-hip-kernels DEPENDS ${code_objects})
add_dependencies(gemmsmith_internal gemmsmith-hip-kernels)
set_source_files_properties(code_objects.cpp TARGET_DIRECTORY gemmsmith_internal PROPERTIES
                            OBJECT_DEPENDS "${code_objects}"
                            COMPILE_DEFINITIONS GEMMSMITH_CODE_OBJECTS="${CMAKE_CURRENT_BINARY_DIR}")
