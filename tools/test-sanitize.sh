#!/bin/sh
# Usage: test-sanitize.sh PYTHON KERNELS [pytest arguments]. Runs tests under GCC's AddressSanitizer and UBSan.
set -eu
python=$1
kernels=$2
shift 2
out=$PWD/build/sanitize
mkdir -p "$out"

# A wrapper, so that these flags come after those of setup.py. The build itself loads simd/cpu, without the sanitizer.
cat >"$out/cc" <<'SCRIPT'
#!/bin/sh
case "$*" in *_core/simd/cpu.*) exec gcc "$@" ;; esac
exec gcc "$@" -O1 -g1 -fno-wrapv -fsanitize=address,undefined -fno-sanitize-recover=all
SCRIPT
chmod +x "$out/cc"
NEARKIN_ALL_KERNELS=1 CC="$out/cc" LDSHARED="$out/cc -shared" \
    "$python" setup.py --quiet build --build-lib "$out/lib" --build-temp "$out/temp" build_ext --kernels="$kernels"

# Python is not built with ASan, so its runtime must be loaded first, with the C++ library whose exceptions
# it intercepts. Python frees little at exit, which would read as leaks. A report ends the process, so
# pytest must not hold back what is written to the standard error file.
LD_PRELOAD="$(gcc -print-file-name=libasan.so) libstdc++.so.6" \
    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONMALLOC=malloc PYTHONPATH="$out/lib" \
    "$python" -m pytest --capture=sys "$@"
