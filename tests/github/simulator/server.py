"""A stateful GitHub on loopback: authentication, ETags, quotas and faults around the endpoints."""

import contextlib
import hashlib
import json
import re
import socket
import threading
import time
from collections import deque
from dataclasses import dataclass
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.github.simulator import graph, rest
from tests.github.simulator.exchange import Refusal, Request, Response, found
from tests.github.simulator.limits import Limits
from tests.github.simulator.world import World

TOKEN = "ghp_simulated"
GRAPHQL_LIMIT = {"type": "RATE_LIMIT", "message": "API rate limit already exceeded for user."}


@dataclass
class Fault:
    response: Response | None
    path: str
    times: float


class GitHub(World):
    """Use as a context manager. `url` is the REST base; logs come from a second origin."""

    def __init__(self, clock=time.time, schema=graph.OWN_SCHEMA, enterprise=False):
        super().__init__(clock)
        self.schema = graph.load_schema(schema)
        self.rest_path, self.graphql_path = (
            ("/api/v3", "/api/graphql") if enterprise else ("", "/graphql")
        )
        self.limits = Limits(clock)
        self.limits.enabled = not enterprise
        self.exchanges = deque(maxlen=2000)
        self.storage_requests = []
        self.before_request = lambda request: None
        self._faults = []
        self.token(TOKEN)

    def __enter__(self):
        self._servers = Server(self._answer), Server(self._answer_from_storage)
        self.origin, self.storage_url = (server.origin for server in self._servers)
        self.url = self.origin + self.rest_path
        return self

    def __exit__(self, *exception):
        for server in self._servers:
            server.close()

    def fail(self, status, message="Server Error", *, path="", times=1, headers=None, body=None):
        """Answer the next requests that match `path` so. A status of None drops the connection."""
        response = status and Refusal(status, message, headers).response
        if body is not None:
            response.body = body
        self._faults.append(Fault(response, path, times))

    def heal(self):
        self._faults.clear()

    def requests(self, path=""):
        return [request for request, _ in self.exchanges if re.search(path, request.path)]

    def _answer(self, request):
        with self.lock:
            self.catch_up()
            self.before_request(request)
            try:
                response = self._dispatch(request)
            except Refusal as refusal:
                response = refusal.response
            self.exchanges.append((request, response))
            if response:
                response.headers["date"] = formatdate(self.clock(), usegmt=True)
            return response

    def _dispatch(self, request):
        for fault in self._faults:
            if fault.times > 0 and re.search(fault.path, request.path):
                fault.times -= 1
                return fault.response
        if "user-agent" not in request.headers:
            raise Refusal(403, "Request forbidden by administrative rules.")
        if request.headers.get("x-github-api-version", "2022-11-28") != "2022-11-28":
            raise Refusal(400, "That API version is not supported.")
        if credential := request.headers.get("authorization"):
            request.token = self.tokens.get(credential.partition(" ")[2])
            if request.token is None:
                raise Refusal(401, "Bad credentials")
        account = request.token and request.token.login
        pool = "graphql" if request.path == self.graphql_path else "core"
        try:
            response = (self._graphql if pool == "graphql" else self._rest)(request, account)
        except Refusal as refusal:
            response = refusal.response
        response.headers |= self.limits.headers(account, pool)
        return response

    def _rest(self, request, account):
        found(re.match(self.rest_path, request.path))
        request.base += self.rest_path
        request.path = request.path.removeprefix(self.rest_path)
        if self.limits.exhausted(account, "core"):
            raise Refusal(403, "API rate limit exceeded for user.")
        try:
            response = rest.answer(self, request)
        except Refusal as refusal:
            response = refusal.response
        self.limits.pace(account, "core", request.route)
        if response.status == 200:
            # An ETag covers one body and one token, but not the Link header.
            response.body = json.dumps(response.body).encode()
            digest = hashlib.sha1(response.body + str(request.token).encode()).hexdigest()
            etag = f'W/"{digest}"'
            response.headers |= {"etag": etag, "cache-control": "private, max-age=60"}
            if request.headers.get("if-none-match") == etag:
                response = Response(304, b"", {"etag": etag})
        if response.status != 304 or account is None:
            self.limits.charge(account, "core")
        return response

    def _graphql(self, request, account):
        if account is None:
            raise Refusal(401, "This endpoint requires you to be authenticated.")
        if self.limits.exhausted(account, "graphql"):
            return Response(200, {"errors": [GRAPHQL_LIMIT]})
        self.limits.pace(account, "graphql", "graphql")
        asked = json.loads(request.body)
        document, errors, cost = graph.prepare(self.schema, asked["query"])
        if errors:
            return Response(200, {"errors": [error.formatted for error in errors]})
        self.limits.charge(account, "graphql", cost)
        result = graph.execute(self, request.token, document, asked.get("variables"))
        return Response(200, result)

    def _answer_from_storage(self, request):
        self.storage_requests.append(request)
        number = int(request.path.rpartition("/")[2])
        job = next(repo.jobs[number] for repo in self.repos.values() if number in repo.jobs)
        return Response(200, job.log.encode(), {"content-type": "text/plain"})


class Server(ThreadingHTTPServer):
    request_queue_size = 256
    daemon_threads = False

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer = answer
        self.connections = set()
        self.origin = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(3600,), daemon=True).start()

    def close(self):
        # Shutting the sockets down is what wakes the threads that wait on them.
        stopper = threading.Thread(target=self.shutdown)
        stopper.start()
        while stopper.is_alive():
            socket.create_connection(self.server_address).close()
            stopper.join(0.002)
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()

    def process_request(self, request, client_address):
        self.connections.add(request)
        super().process_request(request, client_address)

    def shutdown_request(self, request):
        self.connections.discard(request)
        super().shutdown_request(request)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        # `gh` uses this server as its proxy, so the target may be an absolute URL.
        target = urlsplit(self.path)
        request = Request(
            self.command,
            f"http://{self.headers['host']}",
            target.path,
            dict(parse_qsl(target.query)),
            {name.lower(): value for name, value in self.headers.items()},
            self.rfile.read(int(self.headers.get("content-length", 0))),
        )
        response = self.server.answer(request)
        if response is None:
            self.close_connection = True
            return
        body = response.body
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response_only(response.status)
        usual = {"content-type": "application/json; charset=utf-8", "content-length": len(content)}
        for name, value in (usual | response.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *arguments):
        pass
