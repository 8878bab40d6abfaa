"""Exported models at full size: within twice PyTorch's own error in the dtype, both against f32."""

import copy

import pytest

torch = pytest.importorskip("torch")
sn_build = pytest.importorskip("sn_build")
pytestmark = pytest.mark.gpu

from card import relative_error  # noqa: E402
from foreign import FOREIGN  # noqa: E402
from workloads import cast_inputs  # noqa: E402


@pytest.mark.parametrize("name", FOREIGN)
def test_exported_models(project, best_arch, name):
    foreign = FOREIGN[name]
    narrow = foreign.module().bfloat16()
    example = cast_inputs(foreign.inputs(2), torch.bfloat16, "cpu")
    sn_build.export(narrow, example, project.dir, dynamic_shapes=foreign.dynamic_shapes())
    project.run("--arch", best_arch, "--axis", "batch=1-64", timeout=600)
    exact, inputs = copy.deepcopy(narrow.cuda()).float(), foreign.inputs(5)
    inputs = cast_inputs(inputs, torch.bfloat16, "cuda")
    wanted = exact(**cast_inputs(inputs, torch.float32, "cuda"))[0]
    (got,) = sn_build.Model(project.out)(**inputs).values()
    ours, theirs = relative_error(got, wanted), relative_error(narrow(**inputs)[0], wanted)
    print(f"{name}: {ours:.2e}, PyTorch {theirs:.2e}")
    assert ours <= 2 * theirs
