#!/bin/sh
# Usage: cross.sh PYTHON TARGET [compiler flags]. Builds for another system into build/cross/TARGET/lib, with Clang as
# the package ziglang ships it. Headers and libraries come from conda-forge, so it needs micromamba.
set -eu
python=$1
target=$2
shift 2
out=$PWD/build/cross/$target
version=3.12
include=include/python$version
link="-undefined dynamic_lookup"
suffix=.so

case $target in
x86_64-windows-gnu) tag=win-amd64 conda=win-64 include=include link="$out/python/libs/python312.lib" suffix=.pyd ;;
# conda-forge's Python headers for Windows serve both processors, but its library does not.
aarch64-windows-gnu) tag=win-arm64 conda=win-64 include=include link= ;;
x86_64-macos) tag=macosx-14.0-x86_64 conda=osx-arm64 ;;
aarch64-macos) tag=macosx-14.0-arm64 conda=osx-arm64 ;;
x86_64-linux-musl) tag=linux-x86_64 conda=linux-64 link=-fPIC ;;
*) echo "cross.sh knows no target $target" >&2 && exit 2 ;;
esac

mkdir -p "$out"
[ -d "$out/python/$include" ] || CONDA_OVERRIDE_OSX=14 micromamba create --quiet --yes --prefix "$out/python" \
    --platform "$conda" --override-channels --channel conda-forge "python=$version"

# Wrappers, so that these flags come first and last. Linking is a step of its own, or zig would build its C
# library again for each set of flags.
zig="$("$python" -c 'import ziglang; print(ziglang.__path__[0])')/zig cc -target $target"
cat >"$out/cc" <<SCRIPT
#!/bin/bash
exec $zig -I"$out/python/$include" "\${@/-march=armv8.2-a+dotprod/-mcpu=generic+v8_2a+dotprod}" -fno-sanitize=undefined -w $*
SCRIPT
cat >"$out/link" <<SCRIPT
#!/bin/bash
objects=()
for word; do [[ \$word = *.o ]] && objects+=("\$word"); done
[ -z "$link" ] || exec $zig -shared "\${objects[@]}" $link -o "\${!#}"
SCRIPT
chmod +x "$out/cc" "$out/link"

NEARKIN_ALL_KERNELS=1 _PYTHON_HOST_PLATFORM=$tag SETUPTOOLS_EXT_SUFFIX=$suffix CC="$out/cc" LDSHARED="$out/link" \
    "$python" setup.py --quiet build --build-lib "$out/lib" --build-temp "$out/temp"
echo "Built for $target."
