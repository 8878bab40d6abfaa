"""AOTInductor's side of the start-up benchmark: aoti.py build WORKLOAD FILE | loader FILE."""

import os
import subprocess
import sys
import time
from pathlib import Path

import torch
from harness import output_of
from torch.utils import cpp_extension
from workloads import WORKLOADS

# Both loaders take the package, and then each input as a kind (i for i64) and its extents: i:1:128.
PYTHON_LOADER = """
import sys, time, torch, torch._inductor
model = torch._inductor.aoti_load_package(sys.argv[1])
kinds = {"i": torch.int64, "f": torch.bfloat16}
inputs = [torch.zeros([*map(int, a.split(":")[1:])], dtype=kinds[a[0]]).cuda()
          for a in sys.argv[2:]]
model(*inputs).cpu()
print('{"first": %f}' % time.monotonic())
"""
CPP_LOADER = r"""
#include <ATen/ops/zeros.h>
#include <chrono>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>

int main(int argc, char **argv)
{
    std::vector<at::Tensor> inputs;

    for (int i = 2; i < argc; i++) {
        std::vector<int64_t> shape;
        for (char *at = argv[i] + 1; *at;)
            shape.push_back(strtoll(at + 1, &at, 10));
        inputs.push_back(at::zeros(shape, *argv[i] == 'i' ? at::kLong : at::kBFloat16).cuda());
    }
    torch::inductor::AOTIModelPackageLoader model(argv[1]);
    model.run(inputs)[0].cpu();
    std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
    printf("{\"first\": %f}\n", now.count());
}
"""


def in_new_process(folder: Path, *args: object) -> list[str]:
    """Runs this file with its cache in `folder`, and gives the words of its last line."""
    env = {"TORCHINDUCTOR_VEC_ISA_OK": "1", "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor")}
    said = output_of([sys.executable, __file__, *args], env=os.environ | env)
    return said.rstrip().rpartition("\n")[2].split()


def build(name: str, path: str) -> None:
    """Prints the seconds that export and compile took, then the inputs as the loaders take them."""
    workload = WORKLOADS[name]
    module = workload.module(torch.bfloat16)
    inputs = tuple(workload.inputs(module, torch.bfloat16).values())
    start = time.perf_counter()
    with torch.no_grad():
        torch._inductor.aoti_compile_and_package(
            torch.export.export(module, inputs), package_path=path
        )
    words = [":".join(["f" if x.is_floating_point() else "i", *map(str, x.shape)]) for x in inputs]
    print(time.perf_counter() - start, *words)


def loader(path: str) -> None:
    Path(f"{path}.cpp").write_text(CPP_LOADER)
    libraries = cpp_extension.library_paths()[0]
    command = [
        "g++",
        "-std=c++20",
        "-O1",
        f"{path}.cpp",
        "-o",
        path,
        f"-L{libraries}",
        f"-Wl,-rpath,{libraries}",
    ]
    command += [f"-I{folder}" for folder in cpp_extension.include_paths()]
    subprocess.run(
        [*command, "-Wl,--no-as-needed", "-ltorch", "-ltorch_cuda", "-ltorch_cpu", "-lc10"],
        check=True,
    )


if __name__ == "__main__":
    build(*sys.argv[2:]) if sys.argv[1] == "build" else loader(sys.argv[2])
