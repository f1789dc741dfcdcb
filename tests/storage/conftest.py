"""S3 and GCS servers on loopback, each behind a proxy that can be made to misbehave."""

import contextlib
import http.client
import http.server
import logging
import socket
import threading
import urllib.parse
import uuid

import boto3
import pytest
from gcp_storage_emulator.server import create_server
from google.auth.credentials import AnonymousCredentials
from google.cloud import storage as gcs
from moto.server import ThreadedMotoServer


class Forwarder(http.server.BaseHTTPRequestHandler):
    """Passes a request on, unless the server's `fault` gives a status and a body for it."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.headers_seen = self.headers
        if answer := self.server.fault(self.command, urllib.parse.unquote(self.path)):
            (status, content), headers = answer, {"Content-Length": len(answer[1])}
        else:
            with contextlib.closing(http.client.HTTPConnection(*self.server.behind)) as connection:
                sent = {k: v for k, v in self.headers.items() if k != "Expect"}
                connection.request(self.command, self.path, body, sent)
                response = connection.getresponse()
                status, content, headers = response.status, response.read(), dict(response.headers)
            headers.pop("Connection", None)
            headers.pop("Transfer-Encoding", None)
            headers = {name.title(): value for name, value in headers.items()}
            headers.setdefault("Content-Length", len(content))
        with contextlib.suppress(ConnectionError):
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward  # noqa: N815


class Bucket:
    """A new bucket, filled and read with the service's own client."""

    def __init__(self, scheme, address):
        self.scheme, self.name = scheme, uuid.uuid4().hex
        self.url = f"{scheme}://{self.name}"
        direct = "http://{}:{}".format(*address)
        if scheme == "s3":
            self._bucket = boto3.resource("s3", endpoint_url=direct).create_bucket(Bucket=self.name)
        else:
            client = gcs.Client(
                "test", AnonymousCredentials(), client_options={"api_endpoint": direct}
            )
            self._bucket = client.create_bucket(self.name)
        self.proxy = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Forwarder)
        self.proxy.behind, self.proxy.fault = address, lambda method, path: None
        self.endpoint = f"http://127.0.0.1:{self.proxy.server_port}"

    def fill(self, folder, contents):
        for name, content in contents.items():
            if self.scheme == "s3":
                self._bucket.put_object(Key=f"{folder}/{name}", Body=content)
            else:
                self._bucket.blob(f"{folder}/{name}").upload_from_string(content)
        return f"{self.url}/{folder}"

    def contents(self, folder):
        if self.scheme == "s3":
            found = {o.key: o.get()["Body"].read() for o in self._bucket.objects.all()}
        else:
            found = {
                blob.name: blob.download_as_bytes()
                for blob in self._bucket.list_blobs(prefix=folder)
            }
        return {
            k.removeprefix(f"{folder}/"): v for k, v in found.items() if k.startswith(f"{folder}/")
        }


@pytest.fixture(scope="session")
def servers():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = unused.getsockname()
    s3, emulator = (
        ThreadedMotoServer("127.0.0.1", 0, False),
        create_server(*address, in_memory=True),
    )
    s3.start()
    emulator.start()
    yield {"s3": ("127.0.0.1", s3.get_host_and_port()[1]), "gs": address}
    s3.stop()
    emulator.stop()


@pytest.fixture(params=["s3", "gs"])
def bucket(request, servers, monkeypatch):
    made = Bucket(request.param, servers[request.param])
    threading.Thread(target=made.proxy.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", made.endpoint)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", made.endpoint)
    yield made
    made.proxy.shutdown()
    made.proxy.server_close()


@pytest.fixture
def flags(bucket, monkeypatch):
    """Beam flags for the S3 server. The environment names a server that refuses everything."""
    refusing = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Forwarder)
    refusing.fault = lambda method, path: (403, b"")
    threading.Thread(target=refusing.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{refusing.server_port}")
    keys = ["--s3_access_key_id=from-a-flag", "--s3_secret_access_key", "hush-hush"]
    yield [f"--s3_endpoint_url={bucket.endpoint}", *keys]
    refusing.shutdown()
    refusing.server_close()
