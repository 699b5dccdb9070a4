"""Runs the GPU tests, then times each GPU path beside a textbook loop on the same card.

python benchmarks/gpu.py
"""

import subprocess
import sys
from functools import partial
from pathlib import Path

import textbook as shared
import torch

if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("PyTorch sees no CUDA device here.")
    tests = Path(__file__).parents[1] / "tests" / "training" / "test_gpu.py"
    checked = subprocess.run([sys.executable, "-m", "pytest", "-q", str(tests)], check=False)
    ours = partial(shared.ours, device="cuda")
    loops = {
        "textbook": partial(shared.textbook, device="cuda"),
        "unbraid": ours,
        "bfloat16": partial(ours, precision="bfloat16"),
        "CUDA graph": partial(ours, cuda_graph=True),
        "CUDA graph and bfloat16": partial(ours, cuda_graph=True, precision="bfloat16"),
    }
    print(torch.cuda.get_device_name())
    shared.print_beside_textbook(shared.seconds_a_step(loops, epochs=100, rounds=3))
    sys.exit(checked.returncode)
