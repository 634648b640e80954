#!/bin/sh
# Usage: test-windows.sh PYTHON [pytest arguments]. Builds for 64-bit Windows, optimised, and runs tests under Wine.
set -eu
python=$1
shift
out=$PWD/build/cross/x86_64-windows-gnu
command -v wine >/dev/null || { echo "This needs Wine: Debian's packages wine and wine64." >&2 && exit 2; }
tools/cross.sh "$python" x86_64-windows-gnu

[ -d "$out/site" ] || "$python" -m pip install --quiet --no-compile --target "$out/site" --only-binary :all: \
    --python-version 3.12 --platform win_amd64 \
    numpy scipy scikit-learn narwhals joblib lazy-loader threadpoolctl ml-dtypes tqdm zlib-ng pandas polars pyarrow pytest hypothesis colorama tzdata
# Python's module for Windows Management Instrumentation hangs under Wine.
echo 'import sys; sys.modules["_wmi"] = None' >"$out/site/sitecustomize.py"
# polars takes random bytes from a library that Wine 8 lacks.
echo 'char SystemFunction036(void *, long); __declspec(dllexport) int ProcessPrng(void *p, long n) { return SystemFunction036(p, n); }' >"$out/prng.c"
"$python" -m ziglang cc -target x86_64-windows-gnu -shared "$out/prng.c" -ladvapi32 -o "$out/python/bcryptprimitives.dll"

export WINEPREFIX="$out/wine" WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase=n,b;mscoree=;mshtml="
export WINEPATH="Z:$out/python;Z:$out/python/Library/bin" PYTHONPATH="Z:$out/lib;Z:$out/site"
# Python under Wine needs pipes for its standard streams.
run() { true | { wine "$out/python/python.exe" "$@" 2>&1 && touch "$out/passed"; } | cat; }
run -c "import nearkin; nearkin.show_config()"
rm "$out/passed"
run -m pytest "$@"
test -e "$out/passed"
