"""Seeded random problems against PyTorch."""

import math
import random

import pytest
import torch
import torch.nn.functional as F
from support import BOUNDS, DEVICE, channels_last, exact, randn

import ptxgen.torch as P

LONGEST_AXIS = {1: 300, 2: 40, 3: 10}
LINEAR = {1: "linear", 2: "bilinear", 3: "trilinear"}
SCALES = (0.3, 0.5, 0.75, 1.25, 1.7, 2.0, 3.0)

# Of the largest element. PyTorch's result is in f64, from the same rounded input.
TOLERANCE = {torch.float16: 1e-3, torch.bfloat16: 8e-3, torch.float32: 2e-6, torch.float64: 1e-12}


def largest_error(got, want):
    assert got.shape == want.shape
    return float((exact(got) - want).detach().abs().max() / want.detach().abs().max().clamp(min=1))


def draw_tensor(dice, shape, dtype):
    layout = dice.choice((torch.Tensor.contiguous, channels_last))
    return layout(randn(*shape, dtype=dtype)).requires_grad_()


def draw_resize(dice):
    """Only combinations that PyTorch has."""
    mode = dice.choice(("nearest", "linear", "bicubic"))
    rank = 2 if mode == "bicubic" else dice.randint(1, 3)
    size, out = (tuple(dice.randint(1, LONGEST_AXIS[rank]) for _ in range(rank)) for _ in range(2))
    scales = tuple(dice.choice(SCALES) for _ in size)
    scaled = tuple(int(length * scale) for length, scale in zip(size, scales, strict=True))
    # PyTorch's kernels disagree on whether a scale counts if it leaves the size as it was.
    by_scale = dice.random() < 0.3 and all(0 < b != a for a, b in zip(size, scaled, strict=True))
    options = {"scale_factor": scales} if by_scale else {"size": out}
    options["mode"] = LINEAR[rank] if mode == "linear" else mode
    variant = dice.randrange(3)
    if variant == 0:
        options |= {"mode": "nearest-exact"} if mode == "nearest" else {"align_corners": True}
    # On the CPU, PyTorch antialiases an output of one column wrongly.
    if variant == 1 and mode != "nearest" and rank == 2 and (scaled if by_scale else out)[-1] > 1:
        options["antialias"] = True
    return (dice.randint(1, 2), dice.choice((1, 3, 8)), *size), options


def resize_by_pytorch(x, options):
    if not options["mode"].startswith("nearest"):
        return F.interpolate(x.contiguous(), **options)
    # PyTorch's own gradient works the indices out anew, and now and then gets others.
    places = torch.arange(math.prod(x.shape[2:]), dtype=torch.float32, device=DEVICE)
    sources = F.interpolate(places.reshape(1, 1, *x.shape[2:]), **options)[0, 0].long()
    return x.flatten(2)[:, :, sources.cpu()]


@pytest.mark.parametrize("seed", range(100))
def test_a_random_resize_and_its_gradient_match(seed):
    dice = random.Random(seed)
    (shape, options), dtype = draw_resize(dice), dice.choice(list(TOLERANCE))
    x = draw_tensor(dice, shape, dtype)
    reference = exact(x)
    got, want = P.interpolate(x, **options), resize_by_pytorch(reference, options)
    assert largest_error(got, want) <= (0 if "nearest" in options["mode"] else TOLERANCE[dtype])
    dy = torch.randn_like(got)
    got.backward(dy)
    want.backward(exact(dy))
    assert largest_error(x.grad, reference.grad) <= TOLERANCE[dtype]


def draw_conv(dice):
    rank, transposed = dice.randint(1, 3), dice.random() < 0.3
    groups = dice.choice((1, 1, 2, 8))
    inputs, outputs = (dice.choice((1, 1, 3, 8, 16)) for _ in range(2))
    taps, stride, dilation = ([dice.randint(1, most) for _ in range(rank)] for most in (4, 3, 2))
    size = [d * t + dice.randrange(18 // rank**2) for d, t in zip(dilation, taps, strict=True)]
    padding = [dice.randrange(t) // 2 for t in taps]
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    channels = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    if transposed:
        options["output_padding"] = [dice.randrange(step) for step in stride]
    shapes = (dice.randint(1, 3), groups * inputs, *size), (*channels, *taps)
    return f"conv{'_transpose' if transposed else ''}{rank}d", shapes, options


@pytest.mark.parametrize("seed", range(60))
def test_a_random_convolution_and_its_gradients_match(seed):
    dice = random.Random(seed)
    (name, shapes, options), dtype = draw_conv(dice), dice.choice(list(BOUNDS))
    tensors = [draw_tensor(dice, shape, dtype) for shape in shapes]
    references = [exact(tensor) for tensor in tensors]
    got, want = getattr(P, name)(*tensors, **options), getattr(F, name)(*references, **options)
    dy = torch.randn_like(got)
    ours = got, *torch.autograd.grad(got, tensors, dy)
    theirs = want, *torch.autograd.grad(want, references, exact(dy))
    assert max(map(largest_error, ours, theirs)) <= 2 * BOUNDS[dtype]
