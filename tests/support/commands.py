"""Models for tests of the build itself."""

import time
from pathlib import Path


def shell(script, **entry):
    """A model whose script gets the output as $1 and its stem as $2. `runs` lists its runs."""
    command = ["sh", "-c", f'echo "$2" >>runs; {script}', "sh", "{output}", "{stem}"]
    return {"command": command + entry.pop("args", []), "extension": "txt", **entry}


def named(**entry):
    return shell('echo "$2" >"$1"', **entry)


def runs(project):
    path = project.dir / "runs"
    return sorted(path.read_text().split()) if path.exists() else []


def snapshot(folder):
    return {
        str(p.relative_to(folder)): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()
    }


def flip_a_byte(path):
    path.chmod(0o644)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    with path.open("r+b") as file:
        file.write(data)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
