"""The `dynamodb` profile's hard cases, with boto3 on moto, which is an imitation of DynamoDB."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from botocore.exceptions import ClientError

from support.aws import SECRET_KEY, aws_client, sigv4
from support.models import IDS
from support.proxy import AGENT_TOKEN


@pytest.fixture
def serve(moto, launch_proxy):
    def serve(**budget):
        upstream = {"url": moto.url, "profile": "dynamodb", "credential": sigv4("dynamodb")}
        proxy = launch_proxy.before(upstream, SECRET_KEY, budget={"traversal": budget})
        return proxy, clients.enter_context(aws_client("dynamodb", proxy.url, AGENT_TOKEN, "not-a-secret"))

    with ExitStack() as clients:
        yield serve


def pages(dynamodb, operation, **query):
    """Six pages, each of which looks at 20 items."""
    if operation == "query":
        values = {":shelf": {"S": "one"}, **query.get("ExpressionAttributeValues", {})}
        query |= {"KeyConditionExpression": "shelf = :shelf", "ExpressionAttributeValues": values}
    return list(dynamodb.get_paginator(operation).paginate(TableName="demo", Limit=20, **query))


def segment(dynamodb, number):
    walk = dynamodb.get_paginator("scan").paginate(TableName="wide", Limit=10, Segment=number, TotalSegments=3)
    return list(walk.search("Items[].id.S"))


LAST_TEN = {"FilterExpression": "n >= :n", "ExpressionAttributeValues": {":n": {"N": IDS[-10]}}}
COUNT = {"Select": "COUNT"}

each_operation = pytest.mark.parametrize("operation", ["scan", "query"])


@each_operation
def test_filtered_pages_are_empty_and_go_on(serve, operation):
    proxy, dynamodb = serve()

    assert [len(page["Items"]) for page in pages(dynamodb, operation, **LAST_TEN)] == [0, 0, 0, 0, 0, 10]
    assert proxy.report().items() >= {"completion": "complete", "pages": 6, "records": 10}.items()


@each_operation
def test_a_count_is_paged_without_items(serve, operation):
    proxy, dynamodb = serve()

    assert [page["Count"] for page in pages(dynamodb, operation, **COUNT)] == [20] * 6
    assert proxy.report().items() >= {"completion": "complete", "pages": 6, "records": 0}.items()


@each_operation
@pytest.mark.parametrize("query", [LAST_TEN, COUNT], ids=["filter", "count"])
def test_pages_without_items_spend_the_budget(serve, operation, query):
    proxy, dynamodb = serve(pages=2)
    with pytest.raises(ClientError, match="Page budget spent: 2 of 2 pages"):
        pages(dynamodb, operation, **query)

    assert proxy.refusals() == ["page_budget"]
    assert proxy.report()["completion"] == "partial"


def test_parallel_segments_are_queries_of_their_own(serve):
    proxy, dynamodb = serve()
    with ThreadPoolExecutor() as pool:
        segments = list(pool.map(segment, [dynamodb] * 3, range(3)))

    assert sorted(id for ids in segments for id in ids) == IDS
    reports = sorted((report["completion"], report["records"]) for report in proxy.reports())
    assert reports == sorted(("complete", len(ids)) for ids in segments)


def test_one_segment_is_not_reported_as_the_table(serve):
    proxy, dynamodb = serve()

    assert 0 < len(segment(dynamodb, 1)) == proxy.report()["records"] < len(IDS)
    assert "TotalSegments" in proxy.report()["scope"]


def test_a_write_to_the_same_route_is_refused(serve):
    proxy, dynamodb = serve()
    key = {"TableName": "wide", "Key": {"id": {"S": IDS[0]}}}
    with pytest.raises(ClientError):
        dynamodb.delete_item(**key)

    assert proxy.refusals() == ["write_refused"]
    assert "Item" in dynamodb.get_item(**key)
