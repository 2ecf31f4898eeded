#!/usr/bin/env bash
# Installs the build, moves the installed tree, and uses it as a program outside this one would.
#
# usage: test_install.sh BUILD_DIR LIBDIR CASE     with CC and CFLAGS as in the build

set -euo pipefail
build=$1 consumer=$(dirname "$0")/consumer
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
prefix=$scratch/moved lib=$scratch/moved/$2
export PTXGEN_DRIVER=sim

fail() {
    echo "$*" >&2
    exit 1
}

needed_libraries() {
    readelf --dynamic "$1" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p'
}

run_both_programs() {
    "$scratch/with_shared"
    "$scratch/with_static"
    [[ $(needed_libraries "$scratch/with_static") != *ptxgen* ]] || fail "with_static is not static"
}

serves_find_package() {
    cmake -S "$consumer" -B "$scratch" -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
    cmake --build "$scratch" >/dev/null
    run_both_programs
}

# shellcheck disable=SC2046,SC2086 # flags are meant to split into words
serves_pkg_config() {
    command -v pkg-config >/dev/null || exit 77
    export PKG_CONFIG_PATH=$lib/pkgconfig
    $CC $CFLAGS "$consumer/main.c" -o "$scratch/with_shared" -Wl,-rpath,"$lib" \
        $(pkg-config --cflags --libs ptxgen)
    $CC $CFLAGS "$consumer/main.c" -o "$scratch/with_static" \
        $(pkg-config --static --cflags --libs ptxgen | sed 's/-lptxgen/-l:libptxgen.a/')
    run_both_programs
}

has_a_working_command() {
    "$prefix/bin/ptxgen" check conv --c 2 --k 2 --in 5x5 --filter 3x3 >/dev/null
}

exports_only_the_api() {
    local strays
    strays=$({
        nm --dynamic --defined-only "$lib/libptxgen.so"
        nm --extern-only --defined-only "$lib/libptxgen.a"
    } | awk 'NF == 3 && $3 !~ /^(ptx_|_)/')
    [[ -z $strays ]] || fail "exported by mistake: $strays"
}

needs_only_libc() {
    local others
    others=$(needed_libraries "$lib/libptxgen.so" |
        awk '!/^(ld-linux.*|lib(c|dl|pthread|asan|ubsan))\.so/')
    [[ -z $others ]] || fail "libptxgen.so needs $others"
}

cmake --install "$build" --strip --prefix "$scratch/installed" >/dev/null
mv "$scratch/installed" "$prefix"
"$3"
