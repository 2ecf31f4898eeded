#!/usr/bin/env python3
"""Holds a pretrained ResNet-18 to stock PyTorch on the GPU, and compares the host time of calls."""

import argparse
import copy
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
import torchvision
from safetensors.torch import load_file
from torch import Tensor, nn

import ptxgen.torch
from ptxgen.torch import accelerate

PHOTOGRAPH = Path(__file__).resolve().parents[1] / "examples/cat.jpg"
STEPS, BATCH, SIDE, CLASSES, RUNS = 50, 32, 128, 10, 8
CALLS, ROUNDS = 100, 15


def load_model(weights: Path | None) -> nn.Module:
    """timm's ResNet-18 has the layers and names of torchvision's."""
    if weights is None:
        from huggingface_hub import hf_hub_download

        weights = Path(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    model: nn.Module = torchvision.models.resnet18()
    model.load_state_dict(load_file(weights))
    return model.cuda()


def same_top_five(stock: nn.Module) -> bool:
    preprocess = torchvision.models.ResNet18_Weights.DEFAULT.transforms()
    x = preprocess(torchvision.io.decode_image(str(PHOTOGRAPH))).cuda()[None]
    answers = []
    for name, model in (
        ("stock", stock.eval()),
        ("ptxgen", accelerate(copy.deepcopy(stock), x)),
        ("folded", accelerate(copy.deepcopy(stock), x, fold=True)),
    ):
        with torch.no_grad():
            best = model(x)[0].softmax(0).topk(5)
        answers.append(best.indices.tolist())
        print(f"top five, {name}: {answers[-1]}", *(f"{p:.4f}" for p in best.values))
    return all(answer == answers[0] for answer in answers)


class Training(NamedTuple):
    losses: Tensor
    update: Tensor  # of all the filters

    def distance(self, other: "Training") -> tuple[float, float]:
        gap = (self.losses - other.losses).abs().max() / self.losses.max()
        return float(gap), float((self.update - other.update).norm() / self.update.norm())


def filters_of(model: nn.Module) -> Tensor:
    return torch.cat([p.detach().flatten() for p in model.parameters() if p.dim() == 4])


def fine_tune(model: nn.Module, images: Tensor, labels: Tensor, autocast: bool) -> Training:
    """With a larger rate for the filters, even two runs of stock PyTorch soon part ways."""
    *body, weight, bias = model.parameters()
    groups: list[dict[str, Any]] = [{"params": body, "lr": 2e-5}, {"params": [weight, bias]}]
    optimizer = torch.optim.SGD(groups, lr=0.05, momentum=0.9)
    before, losses = filters_of(model), []
    for x, wanted in zip(images, labels, strict=True):
        with torch.autocast("cuda", torch.bfloat16, enabled=autocast):
            loss = F.cross_entropy(model(x), wanted)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return Training(torch.stack(losses), filters_of(model) - before)


def train_three_ways(pretrained: nn.Module, autocast: bool) -> list[Training]:
    """Learns noisy copies of a pattern for each class: with stock PyTorch, with it in the other
    memory format, which shows how far rounding alone takes two runs apart, and with ptxgen."""
    labels = torch.randint(CLASSES, (STEPS, BATCH), device="cuda")
    patterns = F.interpolate(torch.randn(CLASSES, 3, 8, 8, device="cuda"), SIDE, mode="bilinear")
    images = patterns[labels] + 0.3 * torch.randn_like(patterns[labels])
    start = copy.deepcopy(pretrained).train()
    start.fc = nn.Linear(512, CLASSES, device="cuda")
    models = [copy.deepcopy(start) for _ in range(3)]
    models[1].to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    with torch.autocast("cuda", torch.bfloat16, enabled=autocast):
        accelerate(models[2], images[0])
    return [fine_tune(model, images, labels, autocast) for model in models]


def same_loss_curve(pretrained: nn.Module, autocast: bool) -> bool:
    stock, control, ours = train_three_ways(pretrained, autocast)
    for name, run in (("stock, channels last", control), ("ptxgen", ours)):
        gap, drift = stock.distance(run)
        print(
            f"{'autocast' if autocast else 'f32'}, {name}: loss {run.losses[0]:.3f} to "
            f"{run.losses[-1]:.3f}, within {gap:.2%} of stock; update within {drift:.1%}"
        )
    gap, drift = stock.distance(ours)
    return gap <= 0.01 and drift <= 2 * stock.distance(control)[1]


def mean_of(runs: Sequence[Training]) -> Training:
    return Training(*(torch.stack(field).mean(0) for field in zip(*runs, strict=True)))


def same_mean_loss_curve(pretrained: nn.Module) -> bool:
    """Training magnifies bf16's rounding. A mean of runs has less of that, and keeps any bias."""
    stock, control, ours = zip(
        *(train_three_ways(pretrained, autocast=True) for _ in range(RUNS)), strict=True
    )
    for name, runs in (("stock, channels last", control), ("ptxgen", ours)):
        gaps = (f"{a.distance(b)[0]:.2%}" for a, b in zip(stock, runs, strict=True))
        gap = mean_of(stock).distance(mean_of(runs))[0]
        print(f"autocast, {name}: within", *gaps, f"of stock; the mean curve within {gap:.2%}")
    return mean_of(stock).distance(mean_of(ours))[0] <= 0.005


def three_passes(layer: nn.Conv2d, x: Tensor, dy: Tensor) -> list[Tensor]:
    x = x.to(layer.weight.dtype).requires_grad_()
    y = layer(x)
    return [y.detach(), *torch.autograd.grad(y, (x, layer.weight), dy.to(y.dtype))]


def error_ratios(layer: nn.Conv2d, x: Tensor) -> list[float]:
    """ptxgen's error against float64 over stock PyTorch's, in the output and both gradients."""
    dy = torch.randn_like(layer(x))
    routed = accelerate(copy.deepcopy(layer), x.detach().requires_grad_())
    layers = (routed, layer, copy.deepcopy(layer).double())
    results = zip(*(three_passes(each, x.detach(), dy) for each in layers), strict=True)
    return [float((ours - exact).norm() / (stock - exact).norm()) for ours, stock, exact in results]


def as_accurate_in_bf16(pretrained: nn.Module, images: Tensor) -> bool:
    """Holds each convolution to float64, on the inputs that it meets in the model."""
    model = copy.deepcopy(pretrained).train().bfloat16()
    inputs: dict[nn.Conv2d, Tensor] = {}
    with ExitStack() as hooks, torch.no_grad():
        for layer in model.modules():
            if isinstance(layer, nn.Conv2d):
                hook = layer.register_forward_pre_hook(lambda own, x: inputs.update({own: x[0]}))
                hooks.enter_context(hook)
        model(images.bfloat16())
    worst = float(torch.tensor([error_ratios(layer, x) for layer, x in inputs.items()]).max())
    print(f"bf16, {len(inputs)} layers: ptxgen's error is at most {worst:.3f} times stock's")
    return worst <= 1.01


def host_microseconds(*calls: Callable[[], object]) -> list[float]:
    """Takes turns, with too few calls in a round to fill the stream's queue."""
    rounds: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, times in zip(calls, rounds, strict=True):
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(CALLS):
                call()
            times.append((time.perf_counter() - start) * 1e6 / CALLS)
    return [statistics.median(times) for times in rounds]


def compare_host_time(memory_format: torch.memory_format) -> bool:
    stock = nn.Conv2d(64, 64, 3, padding=1, bias=False)
    stock.to("cuda", torch.bfloat16, memory_format=memory_format)  # type: ignore[call-overload]
    ours, w = accelerate(copy.deepcopy(stock)), stock.weight
    x = torch.randn(1, 64, 14, 14).to("cuda", torch.bfloat16, memory_format=memory_format)
    with torch.no_grad():
        times = host_microseconds(
            lambda: F.conv2d(x, w, padding=1),
            lambda: ptxgen.torch.conv2d(x, w, padding=1),
            lambda: stock(x),
            lambda: ours(x),
        )
    x.requires_grad_()
    with torch.autograd.set_multithreading_enabled(False):
        times += host_microseconds(
            lambda: torch.autograd.grad(stock(x), (x, stock.weight), x),
            lambda: torch.autograd.grad(ours(x), (x, ours.weight), x),
        )
    pairs = zip(("function", "module", "with gradients"), times[::2], times[1::2], strict=True)
    figures = (f"{name} {theirs:.1f} / {mine:.1f}" for name, theirs, mine in pairs)
    print(f"host us, stock / ptxgen, {memory_format}: {', '.join(figures)}")
    return times[1] <= times[0]


def no_more_host_time() -> bool:
    formats = (torch.channels_last, torch.contiguous_format)
    verdicts = [compare_host_time(memory_format) for memory_format in formats]
    return all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", type=Path, help="a local copy of model.safetensors")
    model = load_model(parser.parse_args().weights)
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    verdicts = {
        "the top five": same_top_five(model),
        "the loss curve in f32": same_loss_curve(model, autocast=False),
        "the loss curve under autocast": same_loss_curve(model, autocast=True),
        "the mean loss curve under autocast": same_mean_loss_curve(model),
        "each layer's passes in bf16": as_accurate_in_bf16(
            model, torch.randn(BATCH, 3, SIDE, SIDE, device="cuda")
        ),
        "host time": no_more_host_time(),
    }
    for name, passed in verdicts.items():
        print("ok  " if passed else "FAIL", name)
    return 0 if all(verdicts.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
