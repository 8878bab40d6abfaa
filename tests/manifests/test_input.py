"""Manifests as people type them, and the stated limits."""

import json
import resource

import pytest
from support.commands import named, shell
from support.graphs import graph, node

CLEAN = {"batch": [2], "seq": [{"min": 1, "max": 8}], "dims": [[1024, 1024]], "dtype": ["fp16"]}
CLEAN |= {"arch": ["sm_90"]}


@pytest.mark.parametrize(
    "typed",
    [
        {"arch": ["SM_90"]},
        {"dtype": ["FP16"]},
        {"dtype": ["torch.float16"]},
        {"dims": ["1024x1024"]},
        {"dims": "1024X1024"},
        {"seq": "1-8"},
        {"seq": {"max": 8, "min": 1}},
        {"batch": 2, "dtype": "half", "arch": "sm_90"},
        {"batch": ["2"]},
        {"batch": [2.0]},
    ],
    ids=str,
)
def test_another_spelling_is_the_same_artifact(project, typed):
    for matrix, action in ((CLEAN, "compiled"), (CLEAN | typed, "kept")):
        project.manifest({"m": named(matrix=matrix)})
        assert project.actions() == {"t_m_bs2_1-8_1024x1024_fp16_sm_90": action}


def test_a_manifest_in_latin_1_is_refused_at_its_line(project):
    text = json.dumps({"name": "t", "models": {"m": shell("echo café")}}, ensure_ascii=False)
    (project.dir / "sn-build.json").write_bytes(b"\n" + text.encode("latin-1"))
    assert "sn-build.json:2: is not UTF-8" in project.run("list", code=2).stderr


def test_a_long_seed_in_quotes_keeps_its_digits(project):
    project.manifest({"m": named(matrix={"seed": ["9007199254740993", 1e18]})})
    assert "9007199254740993" in project.run("list").stdout


def test_a_lone_value_stands_for_a_list(project):
    project.write("in.txt", "one")
    project.manifest({"m": named(inputs=["in.txt"], group=["g"])}, remotes=["r"])
    project.run("publish")
    project.manifest({"m": named(inputs="in.txt", group="g")}, remotes="r")
    assert project.actions("--model", "g", "--cache", "other") == {"t_m": "fetched"}


def test_a_lone_exclusion_does_too(project):
    project.manifest({"m": named(matrix={"seq": [1, 2]}, exclude={"seq": 1})})
    assert project.actions() == {"t_m_2": "compiled"}


def test_paths_with_spaces_and_accents(project):
    project.write("mes modèles/entrée 1.txt", "text")
    model = shell('cat "entrée 1.txt" >"$1"', inputs="entrée 1.txt", file="dossier é/{model} 1")
    project.write("mes modèles/à faire.json", {"name": "t", "models": {"m": model}})
    chosen = ["-f", "mes modèles/à faire.json", "--remote", project.dir / "dépôt 1"]
    project.run("publish", *chosen, "--cache", "réserve 1")
    project.run("lock", *chosen)
    project.run("fetch", "--locked", *chosen, "--out", "sortie é")
    assert (project.dir / "sortie é/dossier é/m 1").read_text() == "text"


@pytest.mark.parametrize(
    "line, words",
    [
        ('"matrix": {"seq": [1, 2,]},', "trailing comma"),
        ('// "matrix": {},', "comment"),
        ("'matrix': {},", "quotes"),
        ("“matrix”: {},", "quotes"),
        ('"remotes": ["C:\\models"],', "backslash"),
        ('"matrix": {"seq": [1], "seq": [2]},', "matrix.seq: this key is given twice"),
        ('"matrix": {"dims": [1024, 1024]},', '"dims": [[768, 1344]]'),
        ('"matrix": {"seq": ["1, 2"]},', "only letters, digits"),
        ('"version": 1.10,', "must be a string"),
        ('"Matrix": {},', '"matrix"'),
        ('"matrix": {"seed": [9007199254740993]},', "put it in quotes"),
        ('"matrix"\f: \x01{"seq"\x1f: [null]},', "matrix.seq[0]: must be"),
    ],
)
def test_a_slip_gets_its_line_and_cause(project, line, words):
    lines = ["\ufeff{", '"name": "t",', line, f'"models": {json.dumps({"m": named()})}', "}"]
    project.write("sn-build.json", "\r\n".join(lines))
    said = project.run(code=2).stderr
    assert "sn-build.json:3: " in said and words in said, said


def refusal(project, build_dir):
    """From a process that has little memory and little CPU time."""

    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        if "SN_SANITIZE:BOOL=OFF" in (build_dir / "CMakeCache.txt").read_text():
            resource.setrlimit(resource.RLIMIT_DATA, (500 << 20, 500 << 20))

    result = project.run("--splat", "-j1", code=None, preexec_fn=cap)
    assert result.returncode in (1, 2) and len(result.stderr) < 5000
    return result.stderr


def test_too_large_or_too_deep_a_document(project, build_dir):
    with project.write("sn-build.json", "").open("wb") as file:
        file.truncate(2 << 30)
    assert "over 1 GiB" in refusal(project, build_dir)
    project.write("sn-build.json", '{"description": "]]\\"", "matrix":\n' + "[" * 10**6)
    assert "sn-build.json:2: is nested over 1000 deep" in refusal(project, build_dir)


MATRICES = {
    "more than 5000000 combinations": {axis: [*range(1000)] for axis in "abcdefgh"},
    "more than 14 axes": {f"a{i}": 1 for i in range(200_000)},
    "from 2 to 64 numbers": {"a": [[1] * 200_000]},
    "over 1000 characters": {"a": "x" * 100_000, "b": [*range(100_000)]},
}


@pytest.mark.parametrize("words", MATRICES)
def test_too_large_a_matrix(project, build_dir, words):
    project.manifest({"m": named(matrix=MATRICES[words])})
    assert words in refusal(project, build_dir)


def test_models_that_are_too_many_only_together(project, build_dir):
    project.manifest({"a": named(), "b": named()}, matrix={axis: [*range(170)] for axis in "xyz"})
    assert "more than 5000000 combinations" in refusal(project, build_dir)


def calling(n):
    call = {"call": "b", "in": ["x"], "out": "x", "with": {"n": n}}
    block = {"inputs": ["x"], "parameters": ["n"], "nodes": [call], "outputs": ["x"]}
    return {"nodes": [call | {"with": {"n": "rows"}}], "blocks": {"b": block}}


STEP = node("relu", "x", "x")
GRAPHS = {
    "at most 800000 steps": {"nodes": [STEP | {"repeat": 10**15}]},
    "over 800000 steps": {"nodes": [{"repeat": 10**5, "nodes": [{"repeat": 10**5, "nodes": []}]}]},
    "200000 values": {"nodes": [STEP | {"repeat": 300_000}]},
    "over 64 deep": calling("n"),
    "over 4096 characters once": calling("n+n+n"),
    "has over 4096 characters": {"nodes": [STEP | {"module": "{1}" * 200_000}]},
    "nested too deeply": {"nodes": [STEP | {"when": "(" * 1000 + "1" + ")" * 1000}]},
    "over 8 dimensions": {"inputs": {"x": {"shape": [1] * 9}}},
    "16 axes": {"axes": {f"a{i}": {"default": 1} for i in range(17)}},
}


@pytest.mark.parametrize("words", GRAPHS)
def test_too_large_a_graph(project, build_dir, words):
    project.write("g.json", graph(["rows"], {"x": ["rows", 8]}, [STEP], ["x"]) | GRAPHS[words])
    project.manifest(
        {"m": {"graph": "g.json"}}, matrix={"rows": "1-4", "dtype": "fp16", "arch": "sm_80"}
    )
    assert words in refusal(project, build_dir)


def test_a_range_the_wrong_way_round_gives_its_line(project):
    project.manifest({"m": {"graph": "bert", "matrix": {"seq": "512-1"}}})
    assert "sn-build.json:7: models.m.matrix.seq: a range" in project.run("list", code=2).stderr
