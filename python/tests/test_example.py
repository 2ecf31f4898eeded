import subprocess
import sys
from pathlib import Path

import pytest


def test_the_example_recognises_the_cat():
    pytest.importorskip("timm")
    hub = pytest.importorskip("huggingface_hub")
    try:
        hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    except OSError as error:
        pytest.skip(f"no weights: {error}")
    example = Path(__file__).parents[2] / "examples/classify.py"
    lines = subprocess.check_output([sys.executable, example], text=True).splitlines()
    assert len(lines) == 5
    assert lines[0].endswith("Egyptian cat")
