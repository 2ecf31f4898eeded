"""The models of the whole-model benchmarks, with random weights."""

from collections.abc import Callable

import torch
import torchvision.models
from torch import Tensor, nn


def double_conv(inputs: int, outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for channels in (inputs, outputs):
        conv = nn.Conv2d(channels, outputs, 3, padding=1, bias=False)
        layers += [conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class Level(nn.Module):
    """One resolution of a U-Net, with all the coarser ones inside it."""

    def __init__(self, inputs: int, width: int, depth: int) -> None:
        super().__init__()
        self.encode = double_conv(inputs, width)
        self.coarser = nn.Sequential(
            nn.MaxPool2d(2),
            Level(width, 2 * width, depth - 1) if depth > 1 else double_conv(width, 2 * width),
            nn.ConvTranspose2d(2 * width, width, 2, stride=2),
        )
        self.decode = double_conv(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        skip = self.encode(x)
        y: Tensor = self.decode(torch.cat([skip, self.coarser(skip)], dim=1))
        return y


def unet() -> nn.Module:
    """Five resolutions of 32 to 512 channels, and two classes."""
    return nn.Sequential(Level(3, 32, depth=4), nn.Conv2d(32, 2, 1))


NETWORKS: dict[str, Callable[[], nn.Module]] = {
    "resnet50": torchvision.models.resnet50,
    "mobilenet_v2": torchvision.models.mobilenet_v2,
    "efficientnet_b0": torchvision.models.efficientnet_b0,
    "convnext_tiny": torchvision.models.convnext_tiny,
    "regnet_y_3_2gf": torchvision.models.regnet_y_3_2gf,
    "unet": unet,
}
IMAGE = (3, 224, 224)


def build(name: str) -> nn.Module:
    """On the CPU, in eval mode. Its batch norms have seen data, so that values do not fade away."""
    torch.manual_seed(0)
    model = NETWORKS[name]()
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        model(torch.randn(2, *IMAGE))
    return model.eval()
