"""s3:// against MinIO."""

import os
from urllib.parse import parse_qs

import pytest
from support.commands import named
from support.servers import Server, daemon, free_port, is_listening, program
from support.sharing import check_round_trip, published

pytestmark = pytest.mark.peers
KEYS = {"AWS_ACCESS_KEY_ID": "test-user", "AWS_SECRET_ACCESS_KEY": "test/secret+key"}


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("minio"), free_port()
    (folder / "data/bucket").mkdir(parents=True)
    own = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "HOME": str(folder)}
    own |= {
        "MINIO_ROOT_USER": KEYS["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": KEYS["AWS_SECRET_ACCESS_KEY"],
    }
    command = [
        program("minio"),
        "server",
        "--quiet",
        "--address",
        f"127.0.0.1:{port}",
        folder / "data",
    ]
    with daemon(command, lambda: is_listening(port), env=own):
        cleared = dict.fromkeys(name for name in os.environ if name.startswith("AWS_"))
        yield cleared | {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "HOME": str(folder),
            "SN_RETRIES": "7",
        }


def test_a_round_trip_with_a_multipart_upload(new_project, env):
    check_round_trip(new_project, "s3://bucket/a b+c:é", env | KEYS, 70 << 20)


def test_credentials_come_from_a_profile_and_wrong_ones_are_a_denial(project, env):
    project.env |= env
    project.manifest({"m": named()}, remotes=["s3://bucket/profile"])
    assert "no AWS credentials were found" in project.run("publish", code=1).stderr
    said = project.run(
        "publish", env=KEYS | {"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, code=1
    ).stderr
    assert "SignatureDoesNotMatch" in said and "wrong-secret" not in said
    lines = [
        "[default]",
        "aws_access_key_id=other",
        "[ci]",
        *(f"{k.lower()} = {v}" for k, v in KEYS.items()),
    ]
    path = project.write("credentials", "\r\n".join(lines))
    assert published(project, env={"AWS_SHARED_CREDENTIALS_FILE": path, "AWS_PROFILE": "ci"}) == (
        ["t_m"],
        1,
    )


def test_a_web_identity_is_exchanged_once(project, env):
    asked = []

    def assume_role(h):
        asked.append(parse_qs(h.body.decode()))
        fields = zip(("AccessKeyId", "SecretAccessKey"), KEYS.values(), strict=True)
        h.reply(200, "".join(f"<{tag}>{value}</{tag}>" for tag, value in fields).encode())

    project.manifest({"m": named(matrix={"seq": [1, 2]})}, remotes=["s3://bucket/identity"])
    with Server(assume_role) as sts:
        identity = {"AWS_ROLE_ARN": "arn:aws:iam::1:role/a&b", "AWS_ENDPOINT_URL_STS": sts.url}
        identity["AWS_WEB_IDENTITY_TOKEN_FILE"] = project.write("token", "a.b+c\n")
        assert published(project, env=env | identity)[1] == 2
    assert [(a["RoleArn"], a["WebIdentityToken"]) for a in asked] == [
        (["arn:aws:iam::1:role/a&b"], ["a.b+c"])
    ]
