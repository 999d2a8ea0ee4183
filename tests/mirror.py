"""A loopback server that answers as OSF, Figshare, Hugging Face and OpenNeuro do, under /HOST/PATH."""

import hashlib
import json
import re
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

OSF_PAGE = 3
IN_GIT = (".tsv", ".json", ".jpg")


def _git_hash(content):
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()


def _sha256(content):
    return hashlib.sha256(content).hexdigest()


class Mirror(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.projects = defaultdict(dict)  # project, article, repository or data set -> path -> content
        self.faults = defaultdict(list)  # path, or 'listing' -> what to do to its next requests
        self.rate_limit = {}  # headers of the hub's redirects
        self.transfers = []  # (path, first byte asked for)
        self.headers_seen, self.addresses_seen = [], []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """A client may hang up on a bad reply."""


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, body, status=200, headers=(), sent=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body[:sent])

    def do_GET(self):
        self.server.headers_seen.append(self.headers)
        self.server.addresses_seen.append(self.path)
        address = urlsplit(self.path)
        self.query = parse_qs(address.query)
        for pattern, answer in (
            (r"/api\.osf\.io/v2/nodes/(\w+)/files/osfstorage/(?:id-(.+/))?", self.osf),
            (r"/api\.figshare\.com/v2/articles/(\d+)/files", self.figshare),
            (r"/huggingface\.co/api/datasets/([^/]+/[^/]+)/tree/\w+/?(.*)", self.hugging_face),
            (r"/openneuro\.org/crn/graphql", self.open_neuro),
            (r"/huggingface\.co/datasets/([^/]+/[^/]+)/resolve/\w+/(.+)", self.redirect),
            (r"/huggingface\.co/([^/]+/[^/]+)/resolve/(\w+)/(.+)", self.weights),
            (r"/files\.invalid/([^:]+):(.+)", self.file),
        ):
            if match := re.fullmatch(pattern, unquote(address.path)):
                return answer(*match.groups(""))
        self.reply(b"", 404)

    do_POST = do_HEAD = do_GET

    def listing(self, value):
        faults = self.server.faults["listing"]
        return faults.pop(0)(self, b"") if faults else self.reply(json.dumps(value).encode())

    def link(self, project, path):
        return f"https://files.invalid/{project}:{quote(path)}"

    def osf(self, project, folder):
        entries = {}
        for path, content in self.server.projects[project].items():
            if path.startswith(folder):
                name, deeper, _ = path.removeprefix(folder).partition("/")
                about = {"kind": "folder", "path": f"/id-{name}/", "size": None}
                if not deeper:
                    hashes = {"md5": hashlib.md5(content).hexdigest(), "sha256": _sha256(content)}
                    about = {"kind": "file", "path": "/id", "size": len(content), "extra": {"hashes": hashes}}
                about |= {"name": name, "materialized_path": f"/{folder}{name}{deeper}"}
                entries[name] = {"attributes": about, "links": {"download": self.link(project, path)}}
        page = int(self.query.get("page", [1])[0])
        after = f"https:/{urlsplit(self.path).path}?page={page + 1}" if page * OSF_PAGE < len(entries) else None
        self.listing({"data": list(entries.values())[(page - 1) * OSF_PAGE :][:OSF_PAGE], "links": {"next": after}})

    def figshare(self, article):
        self.listing(
            [
                {
                    "name": path,
                    "size": len(content),
                    "computed_md5": hashlib.md5(content).hexdigest(),
                    "download_url": self.link(article, path),
                }
                for path, content in self.server.projects[article].items()
            ]
        )

    def hugging_face(self, repository, folder):
        entries = [{"type": "directory", "path": f"{folder}/sub-01", "oid": "0" * 40}]
        for path, content in self.server.projects[repository].items():
            if not folder or path.startswith(f"{folder}/"):
                entry = {"type": "file", "path": path, "size": len(content), "oid": _git_hash(content)}
                large = {"oid": "0" * 40, "lfs": {"oid": _sha256(content), "size": len(content), "pointerSize": 134}}
                entries.append(entry if path.endswith(IN_GIT) else entry | large)
        self.listing(entries)

    def open_neuro(self):
        dataset = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["variables"]["dataset"]
        files = [
            {
                "id": _git_hash(content) if path.endswith(IN_GIT) else f"SHA256E-s{len(content)}--{_sha256(content)}.x",
                "filename": path,
                "size": len(content),
                "urls": [self.link(dataset, path)],
            }
            for path, content in self.server.projects[dataset].items()
        ]
        self.listing({"data": {"snapshot": {"files": files}}})

    def redirect(self, repository, path):
        self.reply(b"", 302, {"Location": f"/files.invalid/{repository}:{quote(path)}", **self.server.rate_limit})

    def weights(self, repository, revision, path):
        if self.command != "HEAD":
            return self.file(repository, path)
        content = self.server.projects[repository][path]
        self.reply(content, headers={"X-Repo-Commit": revision, "ETag": _sha256(content)})

    def file(self, project, path):
        self.start = int(re.sub(r"\D", "", self.headers.get("Range", "0")))
        self.server.transfers.append((path, self.start))
        faults = self.server.faults[path]
        (faults.pop(0) if faults else serve)(self, self.server.projects[project][path])


def serve(request, content, sent=None):
    if not request.start:
        return request.reply(content, sent=sent)
    span = f"bytes {request.start}-{len(content) - 1}/{len(content)}"
    request.reply(content[request.start :], 206, {"Content-Range": span}, sent)


def cut_after(count):
    return lambda request, content: serve(request, content, count)


def instead(body, status=200, headers=()):
    """Answer from the first byte, whatever range was asked for. `body` may be a function of the real content."""
    return lambda request, content: request.reply(body(content) if callable(body) else body, status, headers)
