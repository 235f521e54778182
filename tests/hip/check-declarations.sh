#!/usr/bin/env bash
# Compares src/backends/hip/runtime.hpp with HIP's header: ROCm's if it is installed, or else Debian's, which is
# unpacked on its own because the package depends on a whole compiler.
set -euo pipefail
source=$(realpath "$(dirname "$0")/../..")
headers=${ROCM_PATH:-/opt/rocm}/include

if [[ ! -f $headers/hip/hip_runtime_api.h ]]; then
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
  (cd "$folder" && apt-get download -qq libamdhip64-dev && dpkg -x ./*.deb .)
  headers=$folder/usr/include
fi
c++ -std=c++20 -fsyntax-only -D__HIP_PLATFORM_AMD__ -D__HIP_DISABLE_CPP_FUNCTIONS__ -isystem "$headers" \
  -I "$source/include" -I "$source/src" -x c++ "$source/tests/hip/declarations.hip"
echo "The declarations agree with $headers/hip."
