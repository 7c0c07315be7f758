"""A webhook receiver with Python's standard library alone.

SYNAPSEA_WEBHOOK_SECRET=whsec_… PORT=3000 python3 receiver.py
"""

import hmac
import json
import os
import re
import threading
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Literal, TypedDict

TOLERANCE_SECONDS = 300
MAX_BODY = 64 * 1024
NUMBER = re.compile(r"[0-9]{1,12}")
SECRET = os.environ["SYNAPSEA_WEBHOOK_SECRET"].encode()


class Data(TypedDict):
    email_id: str
    to: list[str]
    sequence: int


class Event(TypedDict):
    id: str
    type: str
    data: Data


# In your application these are two tables, changed in one transaction before you answer.
seen: set[str] = set()
latest: dict[tuple[str, str], Event] = {}
transaction = threading.Lock()


def is_authentic(timestamp: str, signature: str, body: bytes) -> bool:
    """Check the bytes as they came: JSON that was parsed and written again has another signature."""
    if not NUMBER.fullmatch(timestamp) or abs(time.time() - int(timestamp)) > TOLERANCE_SECONDS:
        return False
    digest = hmac.new(SECRET, f"{timestamp}.".encode() + body, "sha256").hexdigest()
    return hmac.compare_digest(signature.encode(), f"v1={digest}".encode())


def record(event: Event) -> Literal["repeat", "late", "applied"]:
    """Keep each recipient's newest event, however often and in whatever order events come."""
    if event["id"] in seen:
        return "repeat"
    seen.add(event["id"])
    data = event["data"]
    recipients = [(data["email_id"], address) for address in data["to"]]
    newer = [one for one in recipients if one not in latest or data["sequence"] > latest[one]["data"]["sequence"]]
    latest.update(dict.fromkeys(newer, event))
    return "applied" if newer else "late"


class Handler(BaseHTTPRequestHandler):
    timeout = 15

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not NUMBER.fullmatch(length) or int(length) > MAX_BODY:
            self.answer(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "the length is missing or too large")
            return
        body = self.rfile.read(int(length))
        timestamp = self.headers.get("X-Synapsea-Timestamp", "")
        # During a rotation, a 401 makes Synapsea try the other secret at once.
        if not is_authentic(timestamp, self.headers.get("X-Synapsea-Signature", ""), body):
            self.answer(HTTPStatus.UNAUTHORIZED, "wrong signature or timestamp")
            return
        event: Event = json.loads(body)
        with transaction:
            outcome = record(event)
            print(outcome, event["id"], event["type"], flush=True)
        self.answer(HTTPStatus.OK, outcome)

    def answer(self, status: HTTPStatus, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())


class Server(ThreadingHTTPServer):
    # Synapsea may open this many connections at once; the default is 5.
    request_queue_size = 128


if __name__ == "__main__":
    Server(("127.0.0.1", int(os.environ.get("PORT", "3000"))), Handler).serve_forever()
