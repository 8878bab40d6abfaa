"""A project with each form of artifact, whose right bytes are known for every version."""

import functools
import hashlib
import json
import re

from .commands import snapshot

SIZE = 200_000


def fill(path):
    """Writes in two parts, so that a kill can fall between them."""
    half = f'yes "$0 {{version}}" | head -c {SIZE // 2}'
    return f'{half} >"{path}"; {half} >>"{path}"'


def script(text, *args, **entry):
    return {"command": ["sh", "-c", text, "{stem}", "{output}", *args], **entry}


def content(stem, version):
    line = f"{stem} {version}\n".encode()
    return 2 * (line * (SIZE // len(line)))[: SIZE // 2]


def lay_out(project, version, remote):
    """Writes the manifest, and returns what the output folder must come to hold."""
    project.write(f"source{version}", content("t_download", version))
    models = {
        "file": script(fill("$1"), matrix={"seq": [1, 2]}),
        "folder": script(f'mkdir -p "$1/sub"; {fill("$1/sub/a")}; echo {{version}} >"$1/b"'),
        "copy": script('cat "$2" "$3/b" >"$1"', "{artifact:download}", "{artifact:folder}"),
        "download": {"url": "source{version}"},
    }
    project.manifest(models, version=str(version), remotes=[str(remote)])
    return wanted(version)


@functools.cache
def wanted(version):
    return {
        **{stem: content(stem, version) for stem in ("t_file_1", "t_file_2", "t_download")},
        "t_folder/sub/a": content("t_folder", version),
        "t_folder/b": f"{version}\n".encode(),
        "t_copy": content("t_download", version) + f"{version}\n".encode(),
    }


def is_unfinished(name):
    return name.endswith(".tmp") or ".sn-staging" in name or name.startswith("scratch/")


def served(project):
    """The output folder's artifacts."""
    files = snapshot(project.out)
    return {k: v for k, v in files.items() if k != "index.json" and not is_unfinished(k)}


def check_whole(project, versions):
    """Whenever a build stops, each artifact is all of one version's, and the index is true."""
    files, right = served(project), [wanted(version) for version in versions]
    for artifact in {name.split("/")[0] for name in files}:
        forms = [{k: v for k, v in x.items() if k.startswith(artifact)} for x in (files, *right)]
        assert forms.count(forms[0]) > 1, f"{artifact} is wrong or partial"
    if (project.out / "index.json").exists():
        for entry in project.index()["artifacts"]:
            path = project.out / entry["path"]
            assert path.is_dir() or hashlib.sha256(path.read_bytes()).hexdigest() == entry["sha256"]


def check_objects(root, complete):
    """Each object is what its name says. If `complete`, each record's object is there."""
    for path in root.glob("objects/*/*"):
        if re.fullmatch("[0-9a-f]{64}", path.name):
            assert hashlib.sha256(path.read_bytes()).hexdigest() == path.name
    for path in root.glob("records/*/*.json") if complete else []:
        objects = [json.loads(path.read_text())]
        for each in objects:
            data = (root / "objects" / each["sha256"][:2] / each["sha256"]).read_bytes()
            objects += json.loads(data)["members"] if each.get("folder") else []
