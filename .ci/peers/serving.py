"""A loopback webhook receiver, and the way to tell the test what arrived."""

from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer

Receive = Callable[[dict[str, str], bytes], tuple[int, bytes]]


def tell(line: str) -> None:
    print(f"> {line}")


def serve(receive: Receive) -> None:
    """Tells its URL, and answers until the process is ended."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            headers = {name.title(): value for name, value in self.headers.items()}
            status, answer = receive(headers, self.rfile.read(int(headers["Content-Length"])))
            self.send_response(status)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

    server = HTTPServer(("127.0.0.1", 0), Handler)
    tell(f"http://127.0.0.1:{server.server_port}/")
    server.serve_forever()
