#!/usr/bin/env python3
"""A handle that turns sensor readings into points: python3 handle.py [HOST:PORT]

A reading is {"sensor": "a", "celsius": 20.5, "time": 1700000000}.
"""
import base64
import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def to_point(message):
    reading = json.loads(base64.b64decode(message["value"]))
    return {
        "measurement": "temperature",
        "tags": {"topic": message["topic"], "sensor": reading["sensor"]},
        "fields": {"celsius": float(reading["celsius"])},
        # The reading's own time makes a redelivery overwrite the same point.
        "time": reading["time"],
    }


class Handle(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # keeps the connection open
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        try:
            # A tombstone is null, and an empty message is "".
            points = [to_point(message) for message in json.loads(body) if message["value"]]
        except (ValueError, KeyError, TypeError) as error:
            # Sluice finds the message at fault, and stops or sets it aside.
            self.answer(422, {"error": f"not a reading: {error!r}"})
        else:
            self.answer(200, points)

    def answer(self, status, value):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-category", "metric")
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, code="-", size="-"):
        pass


if __name__ == "__main__":
    host, _, port = (sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:8080").rpartition(":")
    ThreadingHTTPServer((host, int(port)), Handle).serve_forever()
