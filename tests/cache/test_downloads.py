"""`url` models against a server that misbehaves, and against nginx."""

import hashlib
import io
import os
import random
import signal
import tarfile
import threading
import time
import zipfile

import pytest
from support.commands import snapshot, wait_until
from support.servers import Server, nginx

SMALL = random.Random(0).randbytes(300_000)
LARGE = random.Random(1).randbytes(20 << 20)


def sha256(data):
    return hashlib.sha256(data).hexdigest()


@pytest.fixture
def server():
    with Server() as started:
        yield started


def want(project, url, version="1", **entry):
    project.manifest({"m": {"url": url, **entry}}, version=version)


def got(project):
    return (project.out / "t_m").read_bytes()


def first_times(count, bad, good):
    lock, left = threading.Lock(), [count]

    def answer(handler):
        with lock:
            left[0] -= 1
            chosen = bad if left[0] >= 0 else good
        chosen(handler)

    return answer


@pytest.mark.parametrize("data", [b"", SMALL, LARGE], ids=len)
@pytest.mark.parametrize("pinned", [False, True])
@pytest.mark.parametrize("ranges", [False, True])
def test_a_file_arrives_whole(project, server, data, pinned, ranges):
    server.answer = lambda h: h.send_file(data, ranges)
    want(
        project,
        server.url + "/f",
        **({"sha256": sha256(data).upper(), "size": len(data)} if pinned else {}),
    )
    assert project.actions("fetch") == {"t_m": "fetched"} and got(project) == data
    assert len(server.gets()) == 3 or not (ranges and data is LARGE)
    server.requests.clear()
    project.run()
    project.run("verify")
    assert not server.requests


@pytest.mark.parametrize("data", [SMALL, LARGE], ids=len)
@pytest.mark.parametrize("ranges", [False, True])
def test_a_reply_that_stops_at_60_percent_is_resumed_where_it_can_be(project, server, data, ranges):
    server.answer = first_times(
        2, lambda h: h.send_file(data, ranges, 0.6), lambda h: h.send_file(data, ranges)
    )
    want(project, server.url + "/f")
    project.run()
    assert got(project) == data
    assert (
        not ranges
        or sum(headers["Range"].startswith("bytes=0-") for _, _, headers in server.gets()) == 1
    )


def test_a_killed_download_goes_on_in_the_next_run(project, server):
    def first_piece_only(h):
        h.send_file(LARGE) if h.headers["Range"].startswith("bytes=0-") else time.sleep(5)

    server.answer = first_piece_only
    want(project, server.url + "/f")
    build = project.start()
    wait_until(lambda: any(path.stat().st_size for path in project.cache.glob("partial/*.json")))
    time.sleep(0.3)
    build.send_signal(signal.SIGKILL)
    build.communicate()
    server.requests.clear()
    server.answer = lambda h: h.send_file(LARGE)
    project.run()
    assert got(project) == LARGE and not os.listdir(project.cache / "partial")
    assert not any(headers["Range"].startswith("bytes=0-") for _, _, headers in server.gets())


@pytest.mark.parametrize("headers", [{}, {"ETag": None}], ids=["tagged", "untagged"])
@pytest.mark.parametrize("old", [SMALL, LARGE], ids=len)
def test_a_swapped_object_is_never_spliced(project, server, headers, old):
    new = old[::-1]
    server.answer = first_times(
        1,
        lambda h: h.send_file(old, True, 0.6, headers),
        lambda h: h.send_file(new, headers=headers),
    )
    want(project, server.url + "/f")
    project.run()
    assert got(project) == new


def test_a_flipped_byte_shows_both_hashes_and_is_fetched_again(project, server):
    flipped = SMALL[:9] + bytes([SMALL[9] ^ 1]) + SMALL[10:]
    server.answer = first_times(1, lambda h: h.send_file(flipped), lambda h: h.send_file(SMALL))
    want(project, server.url + "/f", sha256=sha256(SMALL))
    said = project.run().stderr
    assert sha256(flipped) in said and sha256(SMALL) in said and got(project) == SMALL


PAGE = b"\n<!DOCTYPE html><title>Sign in</title>"


@pytest.mark.parametrize(
    "answer, entry, words",
    [
        (lambda h: h.reply(403), {}, "access denied (HTTP 403)"),
        (lambda h: h.reply(404), {}, "not found (HTTP 404)"),
        (lambda h: h.reply(503), {}, "unavailable (HTTP 503)"),
        (lambda h: h.reply(200, PAGE), {}, "a web page"),
        (lambda h: h.send_file(SMALL, False, 0.6), {}, "bytes"),
        (lambda h: h.reply(200, SMALL[:99], {"Content-Length": None}), {}, "gives no length"),
        (lambda h: h.reply(200, SMALL[:99], {"Content-Length": None}), {"size": 100}, "99 of 100"),
        (
            lambda h: h.reply(200, SMALL, {"Content-Length": None}),
            {"size": 100},
            "more than its 100",
        ),
        (lambda h: h.send_file(SMALL), {"size": 7}, "300000 bytes, and should have 7"),
        (lambda h: h.send_file(SMALL), {"sha256": "0" * 64}, sha256(SMALL)),
        (lambda h: h.reply(302, headers={"Location": "file:///etc/hostname"}), {}, "not http"),
        (lambda h: time.sleep(3), {}, "stalled"),
    ],
)
def test_a_download_that_cannot_be_completed_names_url_and_cause_and_the_old_file_stays(
    project, server, answer, entry, words
):
    server.answer = lambda h: h.send_file(b"old")
    want(project, server.url + "/old")
    project.run()
    before, server.answer = snapshot(project.out), answer
    want(project, server.url.replace("//", "//user:secret@") + "/f?token=secret", **entry)
    said = project.run(code=1, env={"SN_STALL_SECONDS": 1, "SN_RETRIES": 0}).stderr
    assert words in said and server.url + "/f" in said and "secret" not in said
    assert snapshot(project.out) == before


def test_a_file_with_no_length_is_taken_if_its_hash_is_known(project, server):
    server.answer = lambda h: h.reply(200, LARGE, {"Content-Length": None})
    want(project, server.url + "/f", sha256=sha256(LARGE))
    project.run()
    assert got(project) == LARGE


def test_retry_after_is_waited_out(project, server):
    times = []
    limited = first_times(
        1, lambda h: h.reply(429, headers={"Retry-After": 1}), lambda h: h.send_file(SMALL)
    )
    server.answer = lambda h: (times.append(time.monotonic()), limited(h))
    want(project, server.url + "/f")
    project.run()
    assert times[1] - times[0] >= 1


def test_first_use_pins_a_file_and_a_new_version_downloads_only_what_differs(project, server):
    server.answer = lambda h: h.send_file(SMALL)
    for version in "12":
        want(project, server.url + "/f", version)
        assert project.actions() == {"t_m": "fetched"}
    assert len(server.gets()) == 1
    server.answer = lambda h: h.send_file(SMALL[::-1])
    project.run("gc", "--max-size", "0")
    (project.out / "t_m").unlink()
    assert "pinned on first use" in project.run(code=1).stderr
    want(project, server.url + "/f", "3")
    project.run()
    assert got(project) == SMALL[::-1]


def test_secrets_reach_no_other_host_and_no_file(project, server):
    with Server(lambda h: h.send_file(SMALL)) as other:
        server.answer = lambda h: h.reply(
            302, headers={"Location": other.url + "/signed?sig=secret"}
        )
        want(project, server.url.replace("//", "//user:secret@") + "/f?token=secret")
        said = project.run().stderr + project.run("lock").stderr + project.run("explain").stdout
        assert (
            "Authorization" in server.requests[0][2] and "Authorization" not in other.requests[0][2]
        )
    kept = (
        snapshot(project.cache)
        | snapshot(project.out)
        | {"lock": (project.dir / "sn-build.lock").read_bytes()}
    )
    assert "secret" not in said and not [name for name, data in kept.items() if b"secret" in data]


def test_a_password_with_a_slash_is_refused_and_not_shown(project, server):
    want(project, server.url.replace("//", "//user:sec/ret@") + "/f")
    said = project.run(code=1).stderr
    assert "percent-encoded" in said and "sec/" not in said and "ret@" not in said


def test_lock_says_when_a_url_needs_its_query(project, server):
    server.answer = lambda h: h.send_file(SMALL) if "id=4" in h.path else h.reply(400)
    want(project, server.url + "/get?id=4")
    assert "leaves out the query" in project.run("lock").stderr
    project.run("publish", "remote")
    assert "leaves out" not in project.run("lock", "--remote=remote").stderr
    project.run("fetch", "--locked", "--cache=new")
    assert got(project) == SMALL


def test_a_proxy_and_a_no_proxy_list_and_plain_http_off_loopback(project, server):
    """Every request goes to the test's own proxy, so the name is never looked up."""
    server.answer = lambda h: h.send_file(SMALL)
    env = {"http_proxy": server.url, "no_proxy": "", "NO_PROXY": ""}
    want(project, "http://files.invalid/f")
    assert "pin the hash" in project.run(env=env, code=1).stderr and not server.requests
    want(project, "http://files.invalid/f", sha256=sha256(SMALL))
    project.run(env=env)
    assert [path for _, path, _ in server.requests] == ["http://files.invalid/f"]
    with Server(lambda h: h.send_file(b"direct")) as direct:
        want(project, direct.url + "/g")
        project.run(env=env | {"no_proxy": "127.0.0.1"})
    assert got(project) == b"direct" and len(server.requests) == 1


def test_offline_opens_no_connection(project, server):
    want(project, server.url + "/f")
    assert "--offline" in project.run("--offline", code=1).stderr and not server.requests


def test_ranges_and_a_private_ca_with_nginx(project, tmp_path):
    with nginx(tmp_path) as (_, secure):
        (tmp_path / "www/a b+é.bin").write_bytes(LARGE)
        want(project, secure + "/a b+é.bin")
        assert "SN_CA_BUNDLE" in project.run(code=1).stderr
        project.run(env={"SN_CA_BUNDLE": tmp_path / "ca.pem"})
    assert got(project) == LARGE and (tmp_path / "access.log").read_text().count('" 206 ') == 3


def tar_of(*entries):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as tar:
        for name, kind, text in entries:
            info = tarfile.TarInfo(name)
            info.type, info.mode = kind, 0o4755 if name.endswith("tool") else 0o600
            info.size, info.linkname = (len(text), "") if kind == tarfile.REGTYPE else (0, text)
            tar.addfile(info, io.BytesIO(text.encode()))
    return packed.getvalue()


def test_archives_are_unpacked(project):
    project.write(
        "a.tgz",
        tar_of(
            ("./", tarfile.DIRTYPE, ""),
            ("./d/é tool", tarfile.REGTYPE, "x"),
            ("f", tarfile.SYMTYPE, "e"),
            ("e/link", tarfile.SYMTYPE, "../d/é tool"),
        ),
    )
    with zipfile.ZipFile(project.dir / "a.zip", "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("d/é", "y")
    project.manifest({kind: {"url": f"a.{kind}", "extract": True} for kind in ("tgz", "zip")})
    project.run(env={"LC_ALL": "C"})
    assert snapshot(project.out / "t_tgz") == {"d/é tool": b"x", "e/link": b"x", "f/link": b"x"}
    assert (project.out / "t_tgz/d/é tool").stat().st_mode & 0o7100 == 0o100
    assert snapshot(project.out / "t_zip") == {"d/é": b"y"}


@pytest.mark.parametrize(
    "entry",
    [
        ("../../../../escaped", tarfile.REGTYPE, "x"),
        ("{base}/escaped", tarfile.REGTYPE, "x"),
        ("link", tarfile.SYMTYPE, "{base}"),
        ("link", tarfile.SYMTYPE, "../../.."),
        ("link", tarfile.LNKTYPE, "../pins"),
        ("d/loop", tarfile.SYMTYPE, "."),
        ("pipe", tarfile.FIFOTYPE, ""),
    ],
)
def test_an_archive_cannot_reach_outside_its_folder(project, entry):
    name, kind, text = entry
    base = project.dir.parent
    project.write(
        "a.tgz",
        tar_of(
            (name.format(base=base), kind, text.format(base=base)),
            ("link/escaped", tarfile.REGTYPE, "x"),
        ),
    )
    want(project, "a.tgz", extract=True)
    assert "the archive's" in project.run(code=1).stderr
    assert not [*base.rglob("escaped")] and not project.out.exists()
