"""Streams and CUDA graphs."""

import pytest
import torch
import torch.nn.functional as F
from support import assert_close, channels_last, exact, on_gpu, randn
from torch import nn

import ptxgen
import ptxgen.torch as P

pytestmark = on_gpu
DELAY_CYCLES = 100_000_000


@pytest.mark.parametrize("conv", [ptxgen.conv, P.conv2d])
def test_a_call_follows_the_work_on_pytorch_s_current_stream(conv):
    x, w = randn(2, 8, 9, 9), randn(8, 8, 3, 3)
    want = conv(-x, w)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(DELAY_CYCLES)
        got = conv(x.neg_(), w)
    torch.cuda.synchronize()
    assert torch.equal(got, want)


def test_a_call_follows_the_work_on_cupy_s_current_stream_and_takes_reversed_views():
    cupy = pytest.importorskip("cupy")
    x, w = randn(2, 8, 9, 9), randn(8, 8, 3, 3)
    want = F.conv2d(-exact(x).flip(3), exact(w))
    arrays = cupy.from_dlpack(x)[..., ::-1], cupy.from_dlpack(w)
    ptxgen.conv(*arrays)
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(DELAY_CYCLES)
            x.neg_()
        got = ptxgen.conv(*arrays)
    stream.synchronize()
    assert_close(torch.from_dlpack(got), want)


def test_a_graph_captures_a_training_step_whose_kernels_are_not_yet_compiled():
    def step():
        y = P.interpolate(P.conv2d(x, w, stride=2), scale_factor=3)
        return y.detach(), *torch.autograd.grad(y, (x, w), y.detach())

    x, w = randn(3, 24, 11, 11, grad=True), randn(40, 24, 3, 3, grad=True)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = step()
    x.detach().normal_()
    graph.replay()
    assert all(map(torch.equal, results, step()))


@pytest.mark.parametrize("warm", [False, True])
@torch.no_grad()
def test_a_graph_of_a_folded_model_follows_new_parameters_after_one_eager_call(warm):
    model = nn.Sequential(nn.Conv2d(128, 128, 3), nn.BatchNorm2d(128), nn.ReLU())
    P.accelerate(model.cuda().half().eval(), fold=True)
    x = channels_last(randn(2, 128, 16, 16, dtype=torch.float16))
    if warm:
        model(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = model(x)
    for parameter in model.parameters():
        parameter.mul_(2)
    want = model(x)
    graph.replay()
    assert torch.equal(y, want)
