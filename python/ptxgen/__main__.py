"""The `ptxgen` command, which is a program in the package."""

import os
import sys
from pathlib import Path


def main() -> None:
    os.execv(Path(__file__).parent / "bin/ptxgen", ["ptxgen", *sys.argv[1:]])


if __name__ == "__main__":
    main()
