#!/usr/bin/env python3
"""Holds a pretrained ResNet-18 to stock PyTorch on the GPU, and compares the host time of calls."""

import argparse
import copy
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
import torchvision
from safetensors.torch import load_file
from torch import Tensor, nn

import ptxgen.torch
from ptxgen.torch import accelerate

PHOTOGRAPH = Path(__file__).resolve().parents[1] / "examples/cat.jpg"
STEPS, BATCH, CLASSES = 50, 32, 10
CALLS, ROUNDS = 100, 31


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


def loss_curve(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.002, momentum=0.9), []
    for x, wanted in zip(images, labels, strict=True):
        loss = F.cross_entropy(model(x), wanted)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses)


def same_loss_curve(stock: nn.Module) -> bool:
    """Fine-tunes on noisy copies of a pattern for each class, in f32 and under autocast."""
    labels = torch.randint(CLASSES, (STEPS, BATCH), device="cuda")
    patterns = F.interpolate(torch.randn(CLASSES, 3, 8, 8, device="cuda"), 96, mode="bilinear")
    images = patterns[labels] + torch.randn_like(patterns[labels])
    agrees = True
    for name, tolerance in (("f32", 0.01), ("bf16", 0.05)):
        curves = []
        with torch.autocast("cuda", torch.bfloat16, enabled=name == "bf16", cache_enabled=False):
            for model in (
                copy.deepcopy(stock),
                accelerate(copy.deepcopy(stock).train(), images[0]),
            ):
                curves.append(loss_curve(model.train(), images, labels))
        gap = float((curves[0] - curves[1]).abs().max() / curves[0].max())
        ends = (f"{curve[0]:.4f} to {curve[-1]:.4f}" for curve in curves)
        print(f"loss, {name}: stock {next(ends)}, ptxgen {next(ends)}; largest gap {gap:.2%}")
        agrees &= gap <= tolerance and bool(curves[1][-1] < curves[1][0] / 2)
    return agrees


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


def compare_host_time(groups: int, memory_format: torch.memory_format) -> bool:
    stock = nn.Conv2d(64, 64, 3, padding=1, groups=groups, bias=False)
    stock.to("cuda", torch.bfloat16, memory_format=memory_format)  # type: ignore[call-overload]
    ours, w = accelerate(copy.deepcopy(stock)), stock.weight
    x = torch.randn(1, 64, 14, 14).to("cuda", torch.bfloat16, memory_format=memory_format)
    with torch.no_grad():
        times = host_microseconds(
            lambda: F.conv2d(x, w, None, 1, 1, 1, groups),
            lambda: ptxgen.torch.conv2d(x, w, None, 1, 1, 1, groups),
            lambda: stock(x),
            lambda: ours(x),
        )
    x.requires_grad_()
    times += host_microseconds(
        lambda: torch.autograd.grad(stock(x), (x, stock.weight), x),
        lambda: torch.autograd.grad(ours(x), (x, ours.weight), x),
    )
    pairs = zip(("function", "module", "with gradients"), times[::2], times[1::2], strict=True)
    figures = (f"{name} {theirs:.1f} / {mine:.1f}" for name, theirs, mine in pairs)
    print(f"host us, stock / ptxgen, groups={groups} {memory_format}: {', '.join(figures)}")
    return times[1] <= times[0]


def no_more_host_time() -> bool:
    formats = (torch.channels_last, torch.contiguous_format)
    verdicts = [compare_host_time(1, memory_format) for memory_format in formats]
    return all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", type=Path, help="a local copy of model.safetensors")
    model = load_model(parser.parse_args().weights)
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    verdicts = {
        "the top five": same_top_five(model),
        "the loss curve": same_loss_curve(model),
        "host time": no_more_host_time(),
    }
    for name, passed in verdicts.items():
        print("ok  " if passed else "FAIL", name)
    return 0 if all(verdicts.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
