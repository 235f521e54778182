#!/usr/bin/env bash
# Usage: wheel.sh PYTHON BUILD
# Makes a wheel from a finished build, and uses it outside the checkout, where there is no PyTorch.
set -euo pipefail
python=$(realpath -s "$1")
build=$(realpath "$2")
source=$(realpath "$(dirname "$0")/../..")
folder=$(mktemp -d)
# Packaging leaves its own settings in the cache.
cp "$build/CMakeCache.txt" "$folder"
trap 'cp "$folder/CMakeCache.txt" "$build"; rm -rf "$folder"' EXIT
cd "$folder"
unset PYTHONPATH

"$python" -m pip wheel --quiet --no-deps --no-build-isolation "$source" -C build-dir="$build" \
  -C cmake.define.GEMMSMITH_TESTS=ON
"$python" -m venv --without-pip env
"$python" -m pip --python env/bin/python install --quiet --no-compile ./gemmsmith-*.whl pytest

if ldd env/lib/*/site-packages/gemmsmith/{_core*.so,bin/gemmsmith} | grep -E 'lib(fmt|gemmsmith)' | grep -v "$folder"; then
  echo "The wheel takes these libraries from elsewhere." >&2
  exit 1
fi
env/bin/gemmsmith explain -m 8 -n 4096 -k 4096 --device h100 --top 0
env/bin/python -B -m pytest -q -rN "$source/tests/python/test_package.py"
