"""A mock of the Hugging Face Hub, for uploads. A test holds it against the official client too."""

import base64
import hashlib
import json
import re
import threading
from urllib.parse import unquote, urlsplit

from .servers import Server

TOKEN = "hf_mocktoken"
CHUNK = 1 << 20


class Repo:
    def __init__(self, private):
        self.private, self.files, self.large, self.commits = private, {}, set(), 0

    @property
    def head(self):
        return hashlib.sha1(b"%d" % self.commits).hexdigest()


class Hub(Server):
    """Large files live on `storage`, another origin, as they do on the real Hub."""

    def __init__(self):
        super().__init__(self.route)
        self.storage = Server(self.store)
        self.repos, self.blobs, self.parts, self.lock = {}, {}, {}, threading.Lock()

    def __exit__(self, *details):
        self.storage.__exit__()
        super().__exit__(*details)

    def store(self, h):
        _, oid, *part = urlsplit(h.path).path.split("/")
        if h.command == "PUT":
            (self.parts if part else self.blobs)[(oid, *part) if part else oid] = h.body
            h.reply(200, headers={"ETag": f'"{hashlib.md5(h.body).hexdigest()}"'})
        elif h.command == "POST":
            listed = json.loads(h.body)["parts"]
            parts = [self.parts[oid, str(p["partNumber"])] for p in listed]
            assert [p["etag"] for p in listed] == [f'"{hashlib.md5(p).hexdigest()}"' for p in parts]
            self.blobs[oid] = b"".join(parts)
            h.reply(200)
        else:
            h.send_file(self.blobs[oid])

    def route(self, h):
        path = unquote(urlsplit(h.path).path)
        if h.headers.get("Authorization") != f"Bearer {TOKEN}":
            return h.reply(401, headers={"X-Error-Code": "RepoNotFound"})
        with self.lock:
            code, body, *headers = self.answer_to(h, path)
        h.reply(code, body if isinstance(body, bytes) else json.dumps(body).encode(), *headers)

    def answer_to(self, h, path):
        if path == "/api/repos/create":
            asked = json.loads(h.body)
            key = (asked.get("type") or "model", f"{asked['organization']}/{asked['name']}")
            known = key in self.repos
            self.repos.setdefault(
                key, Repo(asked.get("visibility") == "private" or asked.get("private"))
            )
            return 409 if known else 200, {
                "url": f"{self.url}/{'datasets/' * (key[0] == 'dataset')}{key[1]}"
            }
        if path == "/verify":
            asked = json.loads(h.body)
            return 200 if hashlib.sha256(self.blobs[asked["oid"]]).hexdigest() == asked[
                "oid"
            ] else 422, {}
        found = re.match(
            r"/(?:api/)?(?:(model|dataset)s/)?([^/]+/[^/]+?)(?:\.git)?/(\w+)/(.*)", path
        )
        repo = found and self.repos.get((found[1] or "model", found[2]))
        if not repo:
            return 404, {}, {"X-Error-Code": "RepoNotFound"}
        return getattr(self, found[3])(h, repo, found[4])

    def revision(self, h, repo, _):
        return 200, {"sha": repo.head}

    def resolve(self, h, repo, rest):
        name = rest.partition("/")[2]
        if name not in repo.files:
            return 404, {}, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": repo.head}
        data, headers = repo.files[name], {"X-Repo-Commit": repo.head}
        if name not in repo.large:
            return (
                200,
                data,
                headers | {"ETag": hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()},
            )
        oid = hashlib.sha256(data).hexdigest()
        headers |= {"X-Linked-Etag": f'"{oid}"', "X-Linked-Size": len(data)}
        return 302, b"", headers | {"Location": f"{self.storage.url}/{oid}?signature=signed"}

    def preupload(self, h, repo, _):
        def mode(file):
            return "lfs" if b"\0" in base64.b64decode(file["sample"]) else "regular"

        files = json.loads(h.body)["files"]
        return 200, {
            "files": [
                {"path": f["path"], "uploadMode": mode(f), "shouldIgnore": False} for f in files
            ]
        }

    def info(self, h, repo, _):
        objects = json.loads(h.body)["objects"]
        for each in objects:
            if each["oid"] not in self.blobs:
                upload = {"href": f"{self.storage.url}/{each['oid']}"}
                if each["size"] > CHUNK:
                    numbers = range(1, -(-each["size"] // CHUNK) + 1)
                    parts = {f"{n:05}": f"{upload['href']}/{n}" for n in numbers}
                    upload["header"] = {"chunk_size": str(CHUNK), **parts}
                each["actions"] = {"upload": upload, "verify": {"href": f"{self.url}/verify"}}
        return 200, {"transfer": "basic", "objects": objects}

    def commit(self, h, repo, _):
        header, *files = map(json.loads, h.body.splitlines())
        if header["value"].get("parentCommit", repo.head) != repo.head:
            return 412, {"error": "A commit has happened since"}
        for file in files:
            value, large = file["value"], file["key"] == "lfsFile"
            repo.files[value["path"]] = (
                self.blobs[value["oid"]] if large else base64.b64decode(value["content"])
            )
            (repo.large.add if large else repo.large.discard)(value["path"])
        repo.commits += 1
        return 200, {"commitOid": repo.head, "commitUrl": f"{self.url}/org/name/commit/{repo.head}"}
