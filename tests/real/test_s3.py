"""boto3 on MinIO. The agent's token is its key id, and the proxy signs each call again with the real key."""

import filecmp
import random
from urllib.request import Request, urlopen

import pytest
from botocore.exceptions import ClientError

from support.aws import SECRET_KEY, aws_client, sigv4
from support.proxy import AGENT_TOKEN
from support.servers.minio import KEYS

MB = 1_000_000

# Each is escaped, or must not be, in its own way when a path is signed.
ODD_KEYS = ["a b", "a+b", "a%20b", "100%", "a?b=c&d#e", "a/b/c", "~!*'()", "a:b@c,d;e$", '[{"<^|>"}]', "é☃🦀", "a..b"]


def as_agent(url):
    return aws_client("s3", url, AGENT_TOKEN, "not-a-secret")


@pytest.fixture
def proxy(minio, launch_proxy):
    upstream = {"url": minio.url, "profile": "s3", "credential": sigv4("s3"), "writes": "allow"}
    return launch_proxy.before(upstream, SECRET_KEY, budget={"traversal": {"pages": 20}})


@pytest.fixture
def s3(proxy):
    with as_agent(proxy.url) as client:
        yield client


def keys(client, **query):
    pages = client.get_paginator("list_objects_v2").paginate(**query)
    return [entry["Key"] for page in pages for entry in page["Contents"]]


def test_a_bucket_is_listed(s3):
    assert keys(s3, Bucket="demo") == KEYS


def test_metadata_keeps_its_letter_case(s3):
    # boto3 takes its keys from the names of headers, as they are spelled.
    metadata = {"owner": "ops", "built-from": "main"}
    s3.put_object(Bucket="scratch", Key="described", Body=b"x", Metadata=metadata)

    assert s3.head_object(Bucket="scratch", Key="described")["Metadata"] == metadata


def test_the_token_is_worthless_without_the_proxy(minio):
    with as_agent(minio.url) as direct, pytest.raises(ClientError, match="InvalidAccessKeyId"):
        keys(direct, Bucket="demo")


def test_minio_checks_the_signature_of_the_proxy(minio, launch_proxy):
    proxy = launch_proxy.before({"url": minio.url, "credential": sigv4("s3")}, "dummy-wrong-secret-key")
    with as_agent(proxy.url) as s3, pytest.raises(ClientError, match="SignatureDoesNotMatch"):
        keys(s3, Bucket="demo")


@pytest.mark.parametrize("name", ODD_KEYS)
def test_an_odd_key_keeps_its_spelling(s3, minio, name):
    key = f"odd/{name}"
    s3.put_object(Bucket="scratch", Key=key, Body=name.encode())

    assert keys(minio.admin, Bucket="scratch", Prefix=key) == keys(s3, Bucket="scratch", Prefix=key) == [key]
    assert s3.get_object(Bucket="scratch", Key=key)["Body"].read() == name.encode()


def test_a_plain_client_need_not_spell_a_key_as_an_sdk_does(proxy, minio):
    minio.admin.put_object(Bucket="scratch", Key="plain/year=2026/a+(é)", Body=b"x")
    request = Request(f"{proxy.url}/scratch/plain/year=2026/a+(%c3%a9)")
    request.add_header("Authorization", f"Bearer {AGENT_TOKEN}")
    with urlopen(request) as answer:
        assert answer.read() == b"x"


@pytest.mark.parametrize("operation", ["list_objects", "list_objects_v2", "list_object_versions"])
def test_a_walk_goes_on_from_any_odd_key(s3, proxy, minio, operation):
    # boto3 asks for percent-encoded keys, and decodes a marker before it sends it back.
    for name in ODD_KEYS:
        minio.admin.put_object(Bucket="scratch", Key=f"paged/{name}", Body=b"x")
    pages = s3.get_paginator(operation).paginate(Bucket="scratch", Prefix="paged/", PaginationConfig={"PageSize": 1})

    assert sorted(pages.search("[Contents, Versions][][].Key")) == sorted(f"paged/{name}" for name in ODD_KEYS)
    report = proxy.report()
    assert (report["completion"], report["reason"], report["records"]) == ("complete", "end_reached", len(ODD_KEYS))


def in_one_call(s3, sent, received):
    with sent.open("rb") as body:
        s3.put_object(Bucket="scratch", Key="large", Body=body)
    received.write_bytes(s3.get_object(Bucket="scratch", Key="large")["Body"].read())


def in_parts(s3, sent, received):
    """The transfer manager moves ten parts of 8 MiB at a time."""
    s3.upload_file(sent, "scratch", "large")
    s3.download_file("scratch", "large", received)


@pytest.mark.parametrize("round_trip", [in_one_call, in_parts])
def test_a_large_object_streams_both_ways(s3, proxy, agent, round_trip):
    sent, received = agent.home.path / "sent", agent.home.path / "received"
    sent.write_bytes(random.randbytes(100 * MB))
    before = proxy.peak_memory()
    round_trip(s3, sent, received)
    growth = proxy.peak_memory() - before

    print(f"The proxy's peak resident size grew by {growth / MB:.1f} MB.")
    assert filecmp.cmp(sent, received, shallow=False)
    assert growth < 20 * MB
