#!/usr/bin/env python3
"""Names what a photograph shows, with a pretrained ResNet-18 whose convolutions ptxgen runs.

It needs `pip install timm`, which downloads the weights on first use. With PTXGEN_DRIVER=sim it
needs no GPU. cat.jpg is by Stefan van der Walt, who gave it to the public domain (CC0).
"""

import argparse
import os
from pathlib import Path

import timm.data
import torch
from PIL import Image

import ptxgen.torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photograph", nargs="?", default=Path(__file__).with_name("cat.jpg"))
    photograph = Image.open(parser.parse_args().photograph).convert("RGB")
    on_simulator = os.environ.get("PTXGEN_DRIVER") == "sim"
    if not on_simulator and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; set PTXGEN_DRIVER=sim to use the simulator")
    device = "cpu" if on_simulator else "cuda"

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).to(device).eval()
    preprocess = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    x = preprocess(photograph)[None].to(device)

    ptxgen.torch.accelerate(model, x, fold=True)
    with torch.no_grad():
        best = model(x)[0].softmax(0).topk(5)

    classes = timm.data.ImageNetInfo()
    for probability, index in zip(best.values.tolist(), best.indices.tolist(), strict=True):
        print(f"{probability:6.1%}  {classes.index_to_description(index)}")


if __name__ == "__main__":
    main()
