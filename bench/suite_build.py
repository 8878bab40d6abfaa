"""48 packages of Qwen3-0.6B from an empty store and, but for `ours`, AOTInductor for one."""

from pathlib import Path

from aoti import in_new_process
from harness import Project, note, peak_memory, report, seconds
from workloads import qwen3

NAME = "48 packages of Qwen3-0.6B"


def main(folder: Path, args: list[str]) -> None:
    matrix = {"batch": [1, 4, 8, 16], "seq": [128, 256, 512, 1024], "dtype": ["bf16"]}
    entry = qwen3.entry(**matrix, arch=["sm_80", "sm_90a", "sm_120"])
    del entry["outputs"]
    ours = seconds(Project(folder / "timed", {"decoder": entry}).run)
    peak = peak_memory(Project(folder / "weighed", {"decoder": entry}).command())
    note(NAME, f"{ours:.3g} s, and {peak / 1e6:.0f} MB at most")
    if "ours" not in args:
        peer = in_new_process(folder, "build", "qwen3-0.6b-1x128", folder / "qwen3.pt2")
        report(NAME, ours, float(peer[0]), "AOTInductor, one")
