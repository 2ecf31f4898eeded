"""ptxgen.conv and ptxgen.resize, and looking at what they run."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import assert_close, channels_last, exact, on_gpu, on_simulator, problems, randn

import ptxgen

VIEWS = {
    "offset by one element": lambda x: x.flatten()[1:481].view(2, 4, 6, 10),
    "channel slice": lambda x: channels_last(x)[:, 1:5],
    "every other pixel": lambda x: x[:, :4, ::2, 1::2],
    "transposed": lambda x: x[:, :4].transpose(2, 3),
    "broadcast batch": lambda x: x[:1, :4].expand(3, -1, -1, -1),
}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("layout", [torch.Tensor.contiguous, channels_last])
def test_the_result_has_the_type_and_layout_of_the_input(dtype, layout):
    x, w = layout(randn(2, 8, 9, 7, dtype=dtype)), randn(16, 4, 3, 3, dtype=dtype)
    bias = randn(16, dtype=dtype)
    y = ptxgen.conv(x, w, bias, (2, 1), 1, (1, 2), 2)
    assert_close(y, F.conv2d(exact(x), exact(w), exact(bias), (2, 1), 1, (1, 2), 2))
    assert y.dtype == dtype
    assert y.stride() == layout(y).stride()


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views_are_read_in_place(view):
    x, w = view(randn(2, 8, 10, 12)), randn(5, 4, 3, 7)[..., 1::2]
    assert_close(ptxgen.conv(x, w), F.conv2d(exact(x), exact(w)))
    assert_close(ptxgen.resize(x, 7, "linear"), F.interpolate(exact(x), 7, mode="bilinear"))


def test_a_plan_for_an_aligned_array_does_not_serve_a_misaligned_one():
    storage, w = randn(1 + 2048, dtype=torch.float16), randn(16, 16, 1, 1, dtype=torch.float16)
    for start in (0, 1):
        x = storage[start : start + 2048].view(2, 16, 8, 8)
        assert_close(ptxgen.conv(x, w), F.conv2d(exact(x), exact(w)))


def test_the_input_and_the_filter_may_share_memory():
    x = randn(3, 2, 4, 4)
    assert_close(ptxgen.conv(x, x[1:, :, :3]), F.conv2d(exact(x), exact(x)[1:, :, :3]))


@on_simulator
def test_numpy_arrays_give_numpy_arrays_even_if_reversed_and_read_only():
    x, w = channels_last(randn(2, 3, 6, 5)), randn(4, 3, 2, 2)
    reversed_x = x.numpy()[:, :, ::-1]
    reversed_x.flags.writeable = False
    y = ptxgen.conv(reversed_x, w.numpy(), padding="same")
    assert isinstance(y, np.ndarray)
    assert y.strides[1] == y.itemsize
    assert_close(torch.from_numpy(y), F.conv2d(F.pad(x.flip(2), (0, 1, 0, 1)), w))


@pytest.mark.parametrize("library", ["cupy", "jax.numpy"])
def test_other_libraries_get_the_bits_that_tensors_get(library):
    module = pytest.importorskip(library)
    x, w = randn(2, 8, 12, 12), randn(8, 8, 3, 3)
    theirs = [module.asarray(tensor.cpu().numpy()) for tensor in (x, w)]
    for run in (
        lambda x, w: ptxgen.conv(x, w, padding=1),
        lambda x, w: ptxgen.conv(x, w, algorithm="winograd"),
        lambda x, w: ptxgen.resize(x, (5, 30), "cubic"),
    ):
        y = run(*theirs)
        assert type(y) is type(theirs[0])
        assert torch.equal(torch.from_dlpack(y), run(x, w))


@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
def test_padding_modes_are_those_of_pytorch(mode):
    x, w = randn(1, 2, 9), randn(3, 2, 4)
    y = ptxgen.conv(x, w, padding=2, padding_mode=mode)
    assert_close(y, F.conv1d(F.pad(exact(x), (2, 2), mode), exact(w)))


def test_an_empty_batch_gives_an_empty_result():
    assert ptxgen.conv(randn(0, 2, 5), randn(3, 2, 2)).shape == (0, 3, 4)


def test_threads_share_plans_and_arrays():
    x, w = randn(1, 4, 8, 8), randn(4, 4, 3, 3)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: ptxgen.conv(x, w, padding=i % 3), range(24)))
    for i, y in enumerate(results):
        assert_close(y, F.conv2d(exact(x), exact(w), padding=i % 3))


MISTAKES = [
    (TypeError, "x is a list", lambda x, w: ptxgen.conv([1.0], w)),
    (TypeError, "w is a NoneType", lambda x, w: ptxgen.conv(x, None)),
    (TypeError, "w is an array of numpy", lambda x, w: ptxgen.conv(x, w.cpu().numpy())),
    (TypeError, "x has the type int32", lambda x, w: ptxgen.conv(x.int(), w.int())),
    (TypeError, "w has the type float16", lambda x, w: ptxgen.conv(x, w.half())),
    (TypeError, "'float' object", lambda x, w: ptxgen.conv(x, w, stride=1.5)),
    (ValueError, "x has the shape (5, 5)", lambda x, w: ptxgen.conv(x[0, 0], w[0, 0])),
    (ValueError, "w has the shape (6, 4, 3)", lambda x, w: ptxgen.conv(x, w[..., 0])),
    (ValueError, "x has 4 channels", lambda x, w: ptxgen.conv(x, w[:, :3])),
    (ValueError, "bias has the shape (5,)", lambda x, w: ptxgen.conv(x, w, x[0, 0, 0])),
    (ValueError, "groups is 0", lambda x, w: ptxgen.conv(x, w, groups=0)),
    (ValueError, "stride", lambda x, w: ptxgen.conv(x, w, stride=(1, 1, 1))),
    (ValueError, "larger than the padded", lambda x, w: ptxgen.conv(x, w, dilation=3)),
    (ValueError, "needs a stride of 1", lambda x, w: ptxgen.conv(x, w, None, 2, "same")),
    (ValueError, "algorithm is 'magic'", lambda x, w: ptxgen.conv(x, w, algorithm="magic")),
    (ValueError, "requires a gradient", lambda x, w: ptxgen.conv(x, w.requires_grad_())),
    (ValueError, "mode is 'bilinear'", lambda x, w: ptxgen.resize(x, 4, "bilinear")),
    (ValueError, "size is (1, 2, 3)", lambda x, w: ptxgen.resize(x, (1, 2, 3))),
]


@pytest.mark.parametrize(("kind", "words", "call"), MISTAKES, ids=[row[1] for row in MISTAKES])
def test_a_mistake_is_named(kind, words, call):
    with pytest.raises(kind, match=re.escape(words)):
        call(randn(1, 4, 5, 5), randn(6, 4, 3, 3))


def test_without_the_simulator_cpu_arrays_are_explained_but_not_run():
    script = """
import os, sys, numpy, ptxgen
os.environ.pop("PTXGEN_DRIVER", None)
x = numpy.ones((1, 1, 4), "f")
print(ptxgen.explain(ptxgen.conv, x, x), "torch" in sys.modules)
ptxgen.conv(x, x)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert re.fullmatch(r"algorithm: .* False\n", result.stdout, re.DOTALL)
    assert "ValueError: the arrays are on cpu" in result.stderr


def test_ptx_and_explain_show_the_forced_algorithm():
    x, w = randn(1, 8, 12, 12), randn(8, 8, 3, 3)
    assert ptxgen.explain(ptxgen.conv, x, w, algorithm="fft").startswith("algorithm: fft\n")
    kernels = ptxgen.ptx(ptxgen.conv, x, w, algorithm="fft")
    assert any("fft" in name for name in kernels)
    assert all(f".entry {name}" in text for name, text in kernels.items())


def test_export_gives_source_with_its_launch():
    x, w = randn(2, 8, 12, 13), randn(8, 8, 3, 3)
    (kernel,) = ptxgen.export("wgsl", ptxgen.conv, x, w, bias=randn(8))
    assert f"@workgroup_size({kernel.block[0]}, 1, 1)\nfn {kernel.name}(" in kernel.source
    assert [value for _, kind, value in kernel.arguments if "*" in kind] == ["x", "w", "y", "bias"]
    assert ("x_w", "u32", 13) in kernel.arguments
    with pytest.raises(ValueError, match="lang is 'glsl'"):
        ptxgen.export("glsl", ptxgen.conv, x, w)


@pytest.mark.parametrize(("prepare", "size"), [(ptxgen.precompile, 11), (ptxgen.tune, 13)])
def test_only_the_sizes_that_were_prepared_are_compiled_in(prepare, size):
    x, w = randn(1, 3, size, size), randn(4, 3, 3, 3)
    prepare(ptxgen.conv, x, w)
    assert "specialize" in problems(ptxgen.conv, x, w)[0]
    assert "specialize" not in problems(ptxgen.conv, x[..., 1:], w)[0]
    assert_close(ptxgen.conv(x, w), F.conv2d(exact(x), exact(w)))


def test_the_command_is_in_the_package():
    command = [sys.executable, "-m", "ptxgen", "explain", "resize", "--in", "4x4", "--out", "8x8"]
    output = subprocess.check_output([*command, "--n", "1", "--c", "1"], text=True)
    assert output.startswith("algorithm: ")


@on_gpu
def test_arrays_on_two_devices_are_refused():
    with pytest.raises(ValueError, match="w is on cpu, and x on cuda:0"):
        ptxgen.conv(randn(1, 1, 4), torch.ones(1, 1, 2))
