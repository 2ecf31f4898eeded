#!/usr/bin/env bash
# Installs the build, moves the installed tree, and uses it as a program outside this one would.
#
# usage: test_install.sh BUILD_DIR LIBDIR CASE     with CC, CXX and CFLAGS as in the build

set -euo pipefail
build=$1 consumer=$(dirname "$0")/consumer
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
prefix=$scratch/moved lib=$scratch/moved/$2
strict=(-fsyntax-only -Wall -Wextra -Wpedantic -Werror -I"$prefix/include")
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

# PTXGEN_UPDATE_GOLDEN=1 rewrites the file, whose diff must then only add or grow.
keeps_its_surface() {
    local here
    here=$(dirname "$0")
    "$here/surface.py" "$prefix" "$lib/libptxgen.so" >"$scratch/surface.txt"
    [[ -z ${PTXGEN_UPDATE_GOLDEN:-} ]] || cp "$scratch/surface.txt" "$here"
    diff "$here/surface.txt" "$scratch/surface.txt" || fail "the public surface has changed"
}

has_headers_that_stand_alone() {
    [[ -n $CXX ]] || exit 77
    local header
    for header in "$prefix"/include/ptxgen/*.h; do
        $CC -std=c11 -x c "${strict[@]}" -include "$header" - <<<'int main(void);'
        $CXX -std=c++11 -x c++ "${strict[@]}" -include "$header" - <<<'int main();'
    done
}

is_under_2_mb() {
    [[ $CFLAGS != *sanitize* ]] || exit 77
    local bytes
    bytes=$(stat --dereference --format %s "$lib/libptxgen.so")
    ((bytes < 2000000)) || fail "the stripped library has $bytes bytes"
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
