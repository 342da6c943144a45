"""boto3 clients, and the proxy's credential, for servers that speak AWS's protocols."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any
from unittest.mock import patch

import boto3

from support.proxy import SECRET

KEY_ID = "dummy-real-key-id"
SECRET_KEY = "dummy-real-secret-key"
REGION = "us-east-1"

# Keeps boto3 from the user's own settings and from the cloud's metadata service.
ISOLATED = {
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_DEFAULT_REGION": REGION,
}


def sigv4(service: str) -> dict[str, Any]:
    return {"kind": "aws_sigv4", "access_key_id": KEY_ID, "secret": SECRET, "region": REGION, "service": service}


@contextmanager
def aws_client(service: str, url: str, key_id: str = KEY_ID, secret_key: str = SECRET_KEY) -> Iterator[Any]:
    with patch.dict(os.environ, ISOLATED, clear=True):
        client = boto3.Session(key_id, secret_key).client(service, endpoint_url=url)
    with closing(client):
        yield client
