"""The ends of what a package takes: of each of its axes, and of the cards that it runs on."""

import numpy as np
import pytest
from support import graphs

RANGES = {"batch": (2, 4), "seq": (8, 12)}
DOUBLE = graphs.graph([], {"x": [*RANGES, 8]}, [graphs.node("add", "y", "x", "x")], ["y"])


def build(project, arch):
    project.write("g.json", DOUBLE | {"axes": {axis: {} for axis in RANGES}})
    matrix = {axis: f"{least}-{most}" for axis, (least, most) in RANGES.items()}
    project.manifest({"m": {"graph": "g.json"}}, matrix=matrix | {"dtype": "fp16", "arch": arch})
    project.run()


@pytest.mark.parametrize("axis", RANGES)
def test_an_axis_takes_its_ends_and_a_call_works_after_one_past_them(project, axis):
    sn_build = pytest.importorskip("sn_build")
    build(project, "sm_80")
    model, (least, most) = sn_build.Model(project.out, "m", device="cpu"), RANGES[axis]

    def ones(size):
        return np.ones([*({"batch": 3, "seq": 10} | {axis: size}).values(), 8])

    for past, end in ((least - 1, least), (most + 1, most)):
        with pytest.raises(sn_build.Error, match=f"{axis} is {past},.*{axis} {least}-{most}"):
            model(x=ones(past))
        assert np.array_equal(model(x=ones(end))["y"], 2 * ones(end))


@pytest.mark.parametrize("arch, own, other", [("sm_120", "121", "100"), ("sm_90a", "90", "120")])
def test_a_package_opened_by_its_path_is_refused_on_another_card(project, arch, own, other):
    build(project, arch)
    np.save(project.dir / "x.npy", np.ones((2, 8, 8)))
    run = ["run", *project.out.glob("*.snp"), "--device=cuda", "--input=x=x.npy"]
    project.with_cards(own)
    assert project.run(*run).stdout == "y [2, 8, 8]\n"
    project.with_cards(other)
    said = project.run(*run, code=1).stderr
    assert f"is sm_{other}" in said and f"for {arch}" in said
