"""MinIO, which really checks SigV4, with 120 keys in the bucket `demo` and an empty bucket `scratch`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pytest

from support.aws import KEY_ID, SECRET_KEY, aws_client
from support.process import free_port, http_client, scratch_home

KEYS = [f"key-{number:03}" for number in range(120)]

SETTINGS = {
    "MINIO_ROOT_USER": KEY_ID,
    "MINIO_ROOT_PASSWORD": SECRET_KEY,
    "MINIO_UPDATE": "off",
    "MINIO_BROWSER": "off",
    "MINIO_CALLHOME_ENABLE": "off",
}


@dataclass(frozen=True)
class Minio:
    url: str
    admin: Any


@pytest.fixture(scope="session")
def minio() -> Iterator[Minio]:
    address = f"127.0.0.1:{free_port()}"
    url = f"http://{address}"
    with (
        scratch_home() as home,
        home.start("minio", "server", "--address", address, "data", env=SETTINGS) as daemon,
        http_client(url) as probe,
        aws_client("s3", url) as admin,
    ):
        daemon.wait_for_ok(probe, "/minio/health/cluster")
        for bucket in ("demo", "scratch"):
            admin.create_bucket(Bucket=bucket)
        for key in KEYS:
            admin.put_object(Bucket="demo", Key=key, Body=b"x")
        yield Minio(url, admin)
