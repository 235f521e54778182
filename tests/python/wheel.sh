#!/usr/bin/env bash
# Usage: wheel.sh PYTHON WHEEL
# Uses a wheel of scripts/wheel outside the checkout, where there is no PyTorch and no other program on the PATH.
set -euo pipefail
python=$(realpath -s "$1")
wheel=$(realpath "$2")
source=$(realpath "$(dirname "$0")/../..")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
unset PYTHONPATH

"$python" -m venv --without-pip env
"$python" -m pip --python env/bin/python install --quiet --no-compile "$wheel" pytest

libraries=$(ldd env/lib/python3.??/site-packages/gemmsmith/{_core.abi3.so,bin/*,lib/*} | grep '=>')
if grep -vE "=> $folder/|lib(c|dl|gcc_s|m|pthread|rt)\.so" <<<"$libraries"; then
  echo "The wheel takes these libraries from elsewhere." >&2
  exit 1
fi
if ! grep -q 'libgomp\.so\.1 =>' <<<"$libraries"; then
  echo "The wheel's OpenMP has another name than PyTorch's, so they would not share their threads." >&2
  exit 1
fi
PATH=$folder/env/bin gemmsmith explain -m 8 -n 4096 -k 4096 --device h100 --top 0
PATH=$folder/env/bin python -B -m pytest -q -rN "$source/tests/python/test_package.py"
