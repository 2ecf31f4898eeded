#!/usr/bin/env bash
# Installs the Python package, from a wheel and from a git repository, into fresh environments
# outside the checkout. Each must run a convolution and the command, on the simulator.

source "$(dirname "$0")/../../scripts/common.sh"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH LD_LIBRARY_PATH
export PTXGEN_DRIVER=sim PIP_DISABLE_PIP_VERSION_CHECK=1

# install_and_run ENVIRONMENT PIP_ARGUMENT...
install_and_run() (
    cd "$scratch"
    python3 -m venv "$1"
    "$1/bin/pip" install --quiet --no-compile numpy "${@:2}"
    "$1/bin/python" - <<'END'
import importlib.resources, numpy, ptxgen
y = ptxgen.conv(numpy.arange(4.0).reshape(1, 1, 4), numpy.array([[[1.0, 10.0]]]))
assert y.tolist() == [[[10, 21, 32]]], y
assert importlib.resources.files("ptxgen").joinpath("py.typed").is_file()
END
    "$1/bin/ptxgen" check conv --n 1 --c 4 --in 8x8 --k 4 --filter 3x3 | tail -n 1
)

# A repository of the working tree as it is now, committed or not.
make_repository() {
    local git=(git --git-dir "$scratch/repository/.git" --work-tree .)
    git init --quiet "$scratch/repository"
    "${git[@]}" add --all
    "${git[@]}" -c user.name=test -c user.email=test@example.com commit --quiet --message test
}

need_python
heading "Installing a wheel"
python3 -m venv "$scratch/builder"
"$scratch/builder/bin/pip" wheel --quiet --no-deps --wheel-dir "$scratch" .
install_and_run from-wheel "$scratch"/ptxgen-*-cp310-abi3-*.whl

heading "Installing from git"
make_repository
# The wheel has proved the optimised build, which takes several times as long.
SKBUILD_CMAKE_BUILD_TYPE=Debug install_and_run from-git "git+file://$scratch/repository"
