"""The examples of docs/formats.md, held against the files that sn-build writes."""

import json
import re
import shutil

import pytest
from safetensors.numpy import load_file
from support.manual import objects, quoted

FILES = ["index", "plan", "lock", "tuning"]
# The objects whose keys are the user's names, and not the format's.
NAMED = {
    "lock": {".weights"},
    "tuning": {".targets.*.artifacts", ".targets.*.artifacts.*", ".targets"},
}


@pytest.fixture(scope="module")
def written(new_project, repo_root):
    project = new_project()
    shutil.copytree(
        repo_root / "examples/demo", project.dir, dirs_exist_ok=True, ignore=lambda *_: ["sn-out"]
    )
    manifest = json.loads((project.dir / "sn-build.json").read_text())
    matrix = {"batch": [1, "1-256"], "seq": [16, "1-64"], "arch": "sm_90a"}
    manifest["models"]["encoder"]["matrix"] |= matrix
    project.write("sn-build.json", manifest | {"remotes": ["remote"]})
    project.with_cards("90")
    for words in (["tune", "--candidates=1", "*_bs1_16_*"], ["publish"], ["lock"], ["build"]):
        project.run(*words, timeout=300)
    (package,) = project.out.glob("*_bs1-256_1-64_*.snp")
    parts = load_file(package)
    return {
        "index": project.index(),
        "plan": json.loads(parts["plan"].tobytes()),
        "lock": json.loads((project.dir / "sn-build.lock").read_text()),
        "tuning": json.loads((project.dir / "sn-build.tune").read_text()),
        "record": json.loads(next(project.dir.glob("remote/records/*/*")).read_text()),
    }


def outline(value, named, path=""):
    """The path and the type of every value within."""
    found = {(path, type(value).__name__)}
    if isinstance(value, list):
        for item in value:
            found |= outline(item, named, f"{path}[]")
    if isinstance(value, dict):
        for key, item in value.items():
            found |= outline(item, named, f"{path}.{'*' if path in named else key}")
    return found


@pytest.mark.parametrize("name", FILES)
def test_an_example_has_the_keys_and_types_that_are_written(written, name):
    """What the example leaves out must be in the page's text, or be an axis of the manifest."""
    example = dict(zip(FILES, objects("formats"), strict=True))[name]
    shown, real = (outline(each, NAMED.get(name, ())) for each in (example, written[name]))
    assert shown - real == set()
    assert example.get("format") == written[name].get("format")
    told = set(re.findall(r"\w+", " ".join(quoted("formats"))))
    left_out = {path for path, _ in real if ".axes." not in path} - {path for path, _ in shown}
    assert {path for path in left_out if re.findall(r"\w+", path)[-1] not in told} == set()


def test_a_remotes_record_has_the_keys_that_are_listed(written):
    (listed,) = (code for code in quoted("formats") if '"recipe"' in code)
    assert set(re.findall(r'"(\w+)"', listed)) == set(written["record"])
