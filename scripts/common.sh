# shellcheck shell=bash
# What the scripts share: obtaining tools and libraries, building, and running ctest.
# Sourcing this file moves to the root of the repository.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

deps=$PWD/.deps
venv=$deps/venv
cores=$(nproc)
export CMAKE_PREFIX_PATH=$deps/usr${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}

heading() {
    printf '\n== %s\n' "$*"
}

die() {
    echo "$0: $*" >&2
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

install_packages() {
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
    if ! have apt-get || ! have "${as_root[0]}"; then
        die "please install: $*"
    fi
    heading "Installing $*"
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -qq "$@"
}

# need_programs PROGRAM:PACKAGE...: installs the Debian packages of the programs that are missing.
need_programs() {
    local pair missing=()
    for pair in "$@"; do
        have "${pair%:*}" || missing+=("${pair#*:}")
    done
    ((${#missing[@]} == 0)) || install_packages "${missing[@]}"
}

need_build_tools() {
    need_programs cc:build-essential cmake:cmake
    have ninja || need_programs make:make
}

# Unpacks cmocka and stb into .deps/. It keeps package lists of its own, and so needs no root.
fetch_libraries() (
    have apt-get || die "please install cmocka and stb, with their headers"
    heading "Unpacking cmocka and stb into .deps/"
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    mkdir -p "$scratch/lists/partial" "$deps"
    cd "$scratch"
    options=(-o Dir::State::Lists="$scratch/lists" -o Dir::Cache="$scratch"
        -o APT::Sandbox::User="$(id -un)")
    apt-get -qq "${options[@]}" update
    # The names of the libraries' own packages differ between releases.
    headers=(libcmocka-dev libstb-dev)
    mapfile -t libraries < <(apt-cache "${options[@]}" depends "${headers[@]}" |
        awk '$1 == "Depends:" && $2 ~ /^lib(cmocka|stb)/ { print $2 }')
    apt-get -qq "${options[@]}" download "${headers[@]}" "${libraries[@]}"
    for package in *.deb; do
        dpkg -x "$package" "$deps"
    done
)

have_header() {
    echo "#include <$1>" | cc -E -I "$deps/usr/include" - >/dev/null 2>&1
}

need_libraries() {
    if ! have_header cmocka.h || ! have_header stb/stb_image.h; then
        fetch_libraries
    fi
}

need_python() {
    need_programs python3:python3
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
    [[ -f $(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h ]] ||
        install_packages python3-dev
}

# need_python_packages ARGUMENT...: installs into .deps/venv, and puts that first on the PATH.
# uv fetches PyTorch's libraries in parallel, in a fraction of pip's time.
need_python_packages() {
    need_python
    if [[ ! -x $venv/bin/uv ]]; then
        heading "Making .deps/venv; with PyTorch it takes 5 GB"
        python3 -m venv "$venv"
        "$venv/bin/pip" install --quiet --disable-pip-version-check uv
    fi
    export PATH=$venv/bin:$PATH
    uv pip install --quiet --python "$venv" "$@"
}

# configure DIR [CMAKE_OPTION...]
configure() {
    if have ninja; then
        export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}
    fi
    cmake -S . -B "$@" --log-level=WARNING
}

# build DIR [CMAKE_OPTION...]
build() {
    heading "Building in $1/"
    configure "$@"
    cmake --build "$1" --parallel "$cores"
}

# Describes the device, and fails if there is none.
show_device() {
    local info
    info=$(timeout 60 build/ptxgen info) || return
    echo "$info"
    [[ $info != *'device: none'* ]]
}

# Of `ctest --verbose`, keeps the tests' closing lines, their complaints and ctest's own results.
condense_ctest() {
    grep --line-buffered -Ev \
        -e '^[0-9]+: (Test command|Working Directory|Environment variables|Test timeout)' \
        -e '^[0-9]+: ( [A-Z_]+=|\[ RUN +\]|\[ +OK \]|\[=+\] .*Running|$)' \
        -e '^(test [0-9]+| +Start +[0-9]+:.*|)$' \
        -e '^(UpdateCTest|Parse Config|Constructing|Done constructing|Updating test|Added [0-9])' \
        -e '^(Checking test dependency|Internal ctest|The following tests passed)' \
        -e $'^\t[^ ]+$'
}

# run_tests DIR [CTEST_OPTION...]
run_tests() {
    heading "Testing $1/"
    ctest --parallel "$cores" --timeout 600 --no-tests=error --verbose --test-dir "$@" |
        condense_ctest
}
