"""Reads and writes a bucket with each real client. The bucket has `latest`, which holds b"real"."""

import io
import sys

import boto3
import s3fs

URL, LARGE = sys.argv[1], b"x" * 11 * 2**20  # which goes in parts

s3 = boto3.client("s3", endpoint_url=URL)
s3.put_object(Bucket="prod", Key="latest", Body=b"trial")
s3.upload_fileobj(io.BytesIO(LARGE), "prod", "parts")
s3.copy_object(Bucket="prod", Key="copy", CopySource="prod/latest")
s3.delete_objects(Bucket="prod", Delete={"Objects": [{"Key": "latest"}]})
s3.delete_object(Bucket="prod", Key="latest")
assert s3.get_object(Bucket="prod", Key="latest")["Body"].read() == b"real"

files = s3fs.S3FileSystem(endpoint_url=URL)
files.pipe("prod/piped", b"trial")
with files.open("prod/streamed", "wb", block_size=5 * 2**20) as file:
    file.write(LARGE)
    file.write(b"more")
files.rm("prod/latest")
assert files.cat("prod/latest") == b"real"
