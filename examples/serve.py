"""python examples/serve.py MODEL PORT: answer POST {"texts": [...]} with a prediction for each."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import textcls_spark

MAX_BODY_BYTES = 10_000_000
model = textcls_spark.load(sys.argv[1])  # once; the threads share it
model.classify(["预热"])  # The first call loads the kernels.


class Handler(BaseHTTPRequestHandler):
    timeout = 30

    def do_POST(self):
        try:
            size = int(self.headers["Content-Length"])
            if not 0 <= size <= MAX_BODY_BYTES:
                raise ValueError(f"the body must have at most {MAX_BODY_BYTES:,} bytes")
            texts = json.loads(self.rfile.read(size))["texts"]
            status, answer = 200, {"version": model.version, "results": model.classify(texts)}
        except (KeyError, TypeError, ValueError, RecursionError) as error:
            status, answer = 400, {"error": f'Send {{"texts": ["..."]}} as JSON: {error}'}
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Handler)
print(f"Serving {model.version} on port {server.server_port}", flush=True)
server.serve_forever()
