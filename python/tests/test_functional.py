"""ptxgen.torch's functions against PyTorch's on the CPU, in float64."""

import re

import pytest
import torch
import torch.nn.functional as F
from support import DEVICE, assert_close, channels_last, error, exact, problems, randn
from torch.autograd import gradcheck, gradgradcheck

import ptxgen.torch as P

# The function, the shapes of x and w, and the options.
CONVS = [
    ("conv1d", (2, 4, 19), (6, 2, 3), {"stride": 2, "padding": 2, "groups": 2}),
    ("conv1d", (4, 19), (6, 4, 4), {"padding": "same", "dilation": 3}),
    ("conv2d", (2, 16, 9, 8), (16, 16, 3, 3), {"padding": 1}),
    ("conv2d", (2, 8, 9, 8), (8, 1, 3, 3), {"stride": 2, "padding": [1], "groups": 8}),
    ("conv2d", (3, 9, 8), (5, 3, 2, 3), {"padding": "valid", "stride": (1, 2)}),
    ("conv3d", (1, 2, 4, 5, 6), (4, 2, 2, 3, 2), {"padding": "same"}),
    ("conv_transpose1d", (4, 9), (4, 3, 4), {"stride": 3, "output_padding": 2, "groups": 2}),
    ("conv_transpose2d", (2, 8, 5, 4), (8, 8, 3, 3), {"stride": 2, "padding": 1, "dilation": 2}),
    ("conv_transpose3d", (1, 2, 3, 2, 4), (2, 3, 2, 2, 2), {"stride": (1, 2, 2)}),
]

RESIZES = [
    ((2, 3, 11), {"size": 29}),
    ((2, 3, 11), {"scale_factor": 1.7, "mode": "linear"}),
    ((1, 4, 6, 7), {"scale_factor": 2}),
    ((1, 4, 6, 7), {"size": (9, 4), "mode": "nearest-exact"}),
    ((1, 4, 6, 7), {"size": (13, 5), "mode": "bilinear", "align_corners": True}),
    ((1, 4, 6, 7), {"scale_factor": (1.6, 0.7), "mode": "bicubic"}),
    ((1, 4, 6, 7), {"scale_factor": 1.6, "mode": "bilinear", "recompute_scale_factor": True}),
    ((1, 2, 16, 17), {"size": 5, "mode": "bicubic", "antialias": True}),
    ((1, 2, 16, 17), {"size": 5, "mode": "bilinear", "antialias": True, "align_corners": True}),
    ((1, 2, 16, 17), {"size": 5, "mode": "area"}),
    ((1, 2, 3, 4, 5), {"size": [5, 3, 7], "mode": "trilinear"}),
]


def assert_as_pytorch(name, tensors, options):
    """Holds the result and all gradients to PyTorch's."""
    references = [exact(tensor) for tensor in tensors]
    got, want = getattr(P, name)(*tensors, **options), getattr(F, name)(*references, **options)
    assert_close(got, want)
    dy = torch.randn_like(got)
    gradients = torch.autograd.grad(got, tensors, dy)
    for pair in zip(gradients, torch.autograd.grad(want, references, exact(dy)), strict=True):
        assert_close(*pair)


def conv_tensors(name, x_shape, w_shape, options, dtype):
    outputs = w_shape[1] * options.get("groups", 1) if "transpose" in name else w_shape[0]
    return [randn(*shape, dtype=dtype, grad=True) for shape in (x_shape, w_shape, (outputs,))]


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("layout", [torch.Tensor.contiguous, channels_last])
@pytest.mark.parametrize(("name", "x_shape", "w_shape", "options"), CONVS)
def test_convolutions_and_their_gradients_match(name, x_shape, w_shape, options, layout, dtype):
    x, w, bias = conv_tensors(name, x_shape, w_shape, options, dtype)
    assert_as_pytorch(name, [layout(x), layout(w), bias], options)


@pytest.mark.parametrize("layout", [torch.Tensor.contiguous, channels_last])
@pytest.mark.parametrize(("shape", "options"), RESIZES)
def test_interpolate_and_its_gradient_match(shape, options, layout):
    assert_as_pytorch("interpolate", [layout(randn(*shape, grad=True))], options)


@pytest.mark.parametrize(("name", "x_shape", "w_shape", "options"), CONVS)
def test_convolutions_pass_gradcheck_to_the_second_order(name, x_shape, w_shape, options):
    def function(*tensors):
        return getattr(P, name)(*tensors, **options)

    tensors = conv_tensors(name, x_shape, w_shape, options, torch.float64)
    assert gradcheck(function, tensors, fast_mode=True)
    assert gradgradcheck(function, tensors, fast_mode=True)


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_interpolate_passes_gradcheck_to_the_second_order(mode):
    x = randn(1, 2, 3, 4, dtype=torch.float64, grad=True)
    assert gradcheck(lambda x: P.interpolate(x, (5, 3), mode=mode), x)
    assert gradgradcheck(lambda x: P.interpolate(x, (5, 3), mode=mode), x)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("layout", [torch.Tensor.contiguous, channels_last])
def test_the_convolution_operators_pass_opcheck(layout, transposed):
    x, w = (layout(randn(*shape)).requires_grad_() for shape in ((2, 4, 6, 5), (4, 4, 3, 2)))
    bias, operators = randn(4, grad=True), torch.ops.ptxgen
    geometry = ([2, 1], [1, 0], [1, 1], [1, 1], [int(transposed), 0], 1, transposed, "zeros")
    y = operators.conv(x, w, bias, *geometry).detach()
    torch.library.opcheck(operators.conv, (x, w, bias, *geometry))
    for which in ("dgrad", "wgrad", "bgrad"):
        torch.library.opcheck(operators.conv_gradient, (which, y.requires_grad_(), x, w, *geometry))
    tensors = [tensor.detach() for tensor in (x, w, bias, bias, y)]
    torch.library.opcheck(operators.conv_fused, (*tensors, "silu", 0.0, False, *geometry))


@pytest.mark.parametrize("gradient", [False, True])
def test_the_resize_operator_passes_opcheck(gradient):
    x = channels_last(randn(2, 3, 4, 5)).requires_grad_()
    results = torch.library.opcheck(
        torch.ops.ptxgen.resize, (x, [7, 6], [], "bilinear", False, False, gradient)
    )
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("x_layout", [torch.Tensor.contiguous, channels_last])
@pytest.mark.parametrize("w_layout", [torch.Tensor.contiguous, channels_last])
def test_the_result_has_the_strides_that_pytorch_gives(x_layout, w_layout):
    x, w = x_layout(randn(2, 4, 6, 6)), w_layout(randn(8, 4, 3, 3))
    assert P.conv2d(x, w).stride() == F.conv2d(x, w).stride()


def test_a_broadcast_gradient_a_strided_bias_and_a_negated_view_are_taken():
    x, w, biases = randn(1, 2, 5, grad=True), randn(3, 2, 2), randn(6)
    negated = torch._neg_view(w)
    got, want = P.conv1d(x, negated, biases[::2]), F.conv1d(x, -w, biases[::2])
    assert_close(got, want)
    assert_close(*(torch.autograd.grad(y.sum(), x)[0] for y in (got, want)))


def assert_shaped_as_pytorch(name, tensors, options):
    tensors = [tensor.detach().to("meta").requires_grad_() for tensor in tensors]
    got, want = getattr(P, name)(*tensors, **options), getattr(F, name)(*tensors, **options)
    assert (got.device, got.shape, got.dtype) == (want.device, want.shape, want.dtype)
    gradients = torch.autograd.grad(got.sum(), tensors)
    assert [each.shape for each in gradients] == [each.shape for each in tensors]


@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_meta_tensors_give_shapes():
    for name, x_shape, w_shape, options in CONVS:
        tensors = conv_tensors(name, x_shape, w_shape, options, torch.float32)
        assert_shaped_as_pytorch(name, tensors, options)
    for shape, options in RESIZES:
        assert_shaped_as_pytorch("interpolate", [randn(*shape)], options)


def test_an_empty_batch_has_a_zero_weight_gradient():
    w, bias = randn(3, 2, 2, grad=True), randn(3, grad=True)
    P.conv1d(randn(0, 2, 5, grad=True), w, bias).sum().backward()
    assert not w.grad.any()
    assert not bias.grad.any()


def test_tf32_is_used_only_where_cudnn_may_use_it():
    x, w = channels_last(randn(1, 64, 8, 8)), channels_last(randn(64, 64, 3, 3))
    want = F.conv2d(exact(x), exact(w))
    assert_close(P.conv2d(x, w), want)
    torch.backends.cudnn.allow_tf32 = True
    assert "dtype=tf32" in problems(P.conv2d, x, w)[0]
    assert error(P.conv2d(x, w), want) < 1e-3


def test_autocast_gives_the_types_that_pytorch_gives():
    x, w, bias = randn(1, 8, 6, 6), randn(8, 8, 3, 3, grad=True), randn(8)
    with torch.autocast(DEVICE, torch.bfloat16):
        got, want = (
            (module.conv2d(x, w, bias), module.conv2d(x.double(), w.double())) for module in (P, F)
        )
        assert P.interpolate(got[0], 9).dtype == F.interpolate(got[0], 9).dtype
    assert [y.dtype for y in got] == [y.dtype for y in want]
    assert_close(got[0], want[0], 1e-2)
    assert torch.autograd.grad(got[0].sum(), w)[0].dtype == torch.float32


@pytest.mark.filterwarnings("ignore:.*torch.jit.*")
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_compiling_needs_no_graph_break_and_one_graph_serves_all_sizes(backend):
    def function(x, w):
        y = P.conv2d(x, w, padding="same")
        return P.conv_transpose2d(P.interpolate(y, scale_factor=1.5, mode="bilinear"), w, stride=2)

    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend=backend)
    w = randn(4, 3, 3, 3, grad=True)
    for size, stance in ((6, "default"), (10, "fail_on_recompile")):
        x = randn(2, 3, size, size + 1, grad=True)
        with torch.compiler.set_stance(stance):
            got, want = compiled(x, w), function(x, w)
        assert torch.equal(got, want)
        dy = torch.randn_like(got)
        for pair in zip(*(torch.autograd.grad(y, (x, w), dy) for y in (got, want)), strict=True):
            assert_close(*pair)


MISTAKES = [
    (TypeError, "input is a list", lambda x, w: P.conv2d([], w)),
    (TypeError, "weight is a NoneType", lambda x, w: P.conv2d(x, None)),
    (TypeError, "weight has the type float64", lambda x, w: P.conv2d(x, w.double())),
    (TypeError, "bias has the type", lambda x, w: P.conv2d(x.half(), w.half(), randn(6))),
    (TypeError, "input has the type uint8", lambda x, w: P.interpolate(x.byte(), 3)),
    (ValueError, "it must have 3 axes", lambda x, w: P.conv1d(x, w)),
    (ValueError, "input has 4 channels", lambda x, w: P.conv_transpose2d(x, w)),
    (RuntimeError, "meta", lambda x, w: P.conv2d(x, w.to("meta"))),
    (ValueError, "padding is 'full'", lambda x, w: P.conv2d(x, w, padding="full")),
    (ValueError, "padding is (1, -1)", lambda x, w: P.conv2d(x, w, padding=(1, -1))),
    (ValueError, "exactly one of size", lambda x, w: P.interpolate(x)),
    (ValueError, "mode 'linear' does not take", lambda x, w: P.interpolate(x, 3, mode="linear")),
    (ValueError, "size is (0, 0)", lambda x, w: P.interpolate(x, scale_factor=0.1)),
    (NotImplementedError, "torch.func", lambda x, w: torch.vmap(lambda x: P.conv2d(x, w))(x)),
]


@pytest.mark.parametrize(("kind", "words", "call"), MISTAKES, ids=[row[1] for row in MISTAKES])
def test_a_mistake_is_named(kind, words, call):
    with pytest.raises(kind, match=re.escape(words)):
        call(randn(1, 4, 5, 5), randn(6, 4, 3, 3))
