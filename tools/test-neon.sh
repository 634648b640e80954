#!/bin/sh
# Usage: test-neon.sh PYTHON [pytest arguments]. Cross-compiles for 64-bit Arm and runs tests under QEMU.
# Needs Debian, but not root: every package is unpacked under build/neon.
set -eu
python=$1
shift
out=$PWD/build/neon
arm=$out/arm64
host=$out/host

# unpack FOLDER ARCHITECTURE DPKG_STATUS PACKAGE...: the packages, and what they need beyond that status.
unpack() {
    folder=$1 architecture=$2 status=$3
    shift 3
    [ -e "$folder/.complete" ] && return
    mkdir -p "$folder/apt/lists/partial" "$folder/apt/archives/partial"
    for command in update "install --download-only --yes --no-install-recommends $*"; do
        # shellcheck disable=SC2086 # the command is a list of words
        apt-get -qq -o APT::Architecture="$architecture" -o APT::Architectures="$architecture" \
            -o Dir::State="$folder/apt" -o Dir::Cache="$folder/apt" -o Dir::State::status="$status" \
            -o Debug::NoLocking=1 $command
    done
    find "$folder/apt/archives" -name '*.deb' -exec dpkg -x {} "$folder" \;
    touch "$folder/.complete"
}

unpack "$host" "$(dpkg --print-architecture)" /var/lib/dpkg/status qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
unpack "$arm" arm64 /dev/null python3 libpython3-dev libstdc++6
export PATH="$PATH:$host/usr/bin" LD_LIBRARY_PATH="$host/usr/lib/$(gcc -print-multiarch)"
version=$(readlink "$arm/usr/bin/python3" | sed s/python//)

[ -d "$out/site" ] || "$python" -m pip install --quiet --no-compile --target "$out/site" --only-binary :all: \
    --python-version "$version" --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
    numpy scipy scikit-learn narwhals joblib lazy-loader threadpoolctl ml-dtypes tqdm zlib-ng pandas polars pyarrow pytest hypothesis

NEARKIN_ALL_KERNELS=1 _PYTHON_HOST_PLATFORM=linux-aarch64 SETUPTOOLS_EXT_SUFFIX=.so \
    CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared --sysroot=$host" \
    CFLAGS="-I$arm/usr/include/python$version -idirafter $arm/usr/include" \
    "$python" setup.py --quiet build --build-lib "$out/lib" --build-temp "$out/temp"

# The script passes itself off as the interpreter, so that tests can start `sys.executable`.
cat >"$out/python" <<SCRIPT
#!/bin/sh
PYTHONHOME="$arm/usr" exec qemu-aarch64 -cpu neoverse-n1 -L "$arm" -0 "\$0" "$arm/usr/bin/python3" "\$@"
SCRIPT
chmod +x "$out/python"
export PYTHONPATH="$out/lib:$out/site"
NEARKIN_SIMD=neon "$out/python" -c "import nearkin; nearkin.show_config()"
"$out/python" -m pytest "$@"
