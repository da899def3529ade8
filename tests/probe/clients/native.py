"""Reads and writes the same bucket with clients that never touch Python's sockets."""

import asyncio
import sys

import aiohttp
import awscrt.http
import awscrt.s3
import pyarrow
import pyarrow.dataset
import pyarrow.fs
import pyarrow.parquet
import tensorstore
import uvloop

URL = sys.argv[1]
HOST = URL.partition("://")[2]


def is_refused(call):
    try:
        call()
    except PermissionError:
        return True


arrow, table = pyarrow.fs.S3FileSystem(endpoint_override=URL, region="us-east-1"), pyarrow.table({"a": [1]})
pyarrow.parquet.write_table(table, "prod/table", filesystem=arrow)
pyarrow.dataset.write_dataset(
    table, "set", format="parquet", filesystem=pyarrow.fs.SubTreeFileSystem("prod", arrow)
)
pyarrow.fs.copy_files(__file__, "prod/copied", destination_filesystem=arrow)
arrow.delete_file("prod/latest")
assert arrow.open_input_stream("prod/latest").read() == b"real"
pyarrow.parquet.write_table(table, "local.parquet")
assert pyarrow.parquet.read_table("local.parquet") == table

bucket = {"driver": "s3", "bucket": "prod", "endpoint": URL, "aws_region": "us-east-1"}
store = tensorstore.KvStore.open(bucket).result()
assert is_refused(lambda: store.write("latest", b"trial").result())
array = {"dtype": tensorstore.int8, "shape": [1], "create": True}
assert is_refused(lambda: tensorstore.open({"driver": "zarr", "kvstore": bucket}, **array).result())
assert store.read("latest").result().value == b"real"
local = tensorstore.open({"driver": "zarr", "kvstore": "memory://"}, **array).result()
local[0] = 7
assert local.read().result()[0] == 7

request = awscrt.http.HttpRequest("PUT", "/prod/crt", awscrt.http.HttpHeaders([("Host", HOST)]))
crt, kind = awscrt.s3.S3Client(region="us-east-1"), awscrt.s3.S3RequestType.PUT_OBJECT
assert is_refused(lambda: crt.make_request(type=kind, request=request, send_filepath=__file__))


async def put():
    async with aiohttp.ClientSession() as session, session.put(f"{URL}/prod/loop", data=b"trial") as reply:
        assert reply.status == 200


with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
    runner.run(put())
