"""A Yandex Cloud Function that passes Postbox's events from a Data Streams trigger on to Synapsea.

Its entry point is `postbox.handler`. Set SYNAPSEA_EVENTS_URL to the route's events URL and, if the route has an events
secret, SYNAPSEA_EVENTS_SECRET to the same.
"""

import json
import os
import time
import urllib.request
from typing import Any

TIMEOUT_SECONDS = 10
PAUSES_SECONDS = (1, 3)


def handler(event: dict[str, Any], _context: object) -> None:
    """Raises unless Synapsea has stored the events, so that the trigger tries again. Repeats are harmless."""
    for pause in PAUSES_SECONDS:
        try:
            post(event["messages"])
            return
        except OSError:
            time.sleep(pause)
    post(event["messages"])


def post(messages: list[Any]) -> None:
    headers = {"Content-Type": "application/json"}
    if secret := os.environ.get("SYNAPSEA_EVENTS_SECRET"):
        headers["Authorization"] = f"Bearer {secret}"
    body = json.dumps({"messages": messages}).encode()
    request = urllib.request.Request(os.environ["SYNAPSEA_EVENTS_URL"], body, headers)
    with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as answer:
        # A redirect would have been followed with a GET, whose 200 stores nothing.
        if answer.status != 200 or answer.url != request.full_url:
            raise OSError(f"Synapsea did not take the events: HTTP {answer.status}")
