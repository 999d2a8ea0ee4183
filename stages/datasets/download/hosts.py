"""Asks OSF, Figshare, Hugging Face and OpenNeuro which files they hold."""

import re
from collections.abc import Iterator
from typing import Any

from huggingface_hub import HfApi, RepoFile, hf_hub_url, hf_raise_for_status
from huggingface_hub.utils import build_hf_headers, http_backoff

from stages.datasets.download.catalog import Figshare, Host, HuggingFace, OpenNeuro, Osf
from stages.datasets.download.network import failure, reaching
from stages.datasets.download.remote import Remote

TIMEOUT = 120  # seconds; OpenNeuro walks a whole data set before it answers
ANNEX_KEY = re.compile(r"(SHA256|MD5)E?-s\d+--([0-9a-f]+)")
SNAPSHOT_FILES = """
query ($dataset: ID!, $version: String!) {
  snapshot(datasetId: $dataset, tag: $version) { files(recursive: true) { id filename size urls } }
}"""


class Hosts:
    def __init__(self, mirror: str) -> None:
        self._mirror = mirror.rstrip("/")
        self._listed: dict[Host, list[Remote]] = {}

    def files(self, host: Host) -> list[Remote]:
        if host not in self._listed:
            what = "the list of files"
            try:
                with reaching(what, host.page):
                    self._listed[host] = sorted(self._list(host), key=lambda file: file.path)
            except (ValueError, LookupError, TypeError, AttributeError):
                raise failure(what, "the reply is not a listing with sizes and checksums", host.page) from None
        return self._listed[host]

    def _list(self, host: Host) -> Iterator[Remote]:
        match host:
            case Osf():
                return self._osf(host)
            case Figshare():
                return self._figshare(host)
            case HuggingFace():
                return self._hugging_face(host)
            case OpenNeuro():
                return self._open_neuro(host)

    def _routed(self, url: str) -> str:
        """A mirror serves https://HOST/PATH as MIRROR/HOST/PATH."""
        if not self._mirror or url.startswith(f"{self._mirror}/"):
            return url
        return f"{self._mirror}/{url.partition('://')[2]}"

    def _json(self, url: str, body: object = None) -> Any:
        reply = http_backoff("POST" if body else "GET", self._routed(url), json=body, timeout=TIMEOUT, max_retries=2)
        hf_raise_for_status(reply)
        return reply.json()

    def _osf_entries(self, folder: str) -> Iterator[Any]:
        # Unsorted, OSF's pages repeat some files and omit others.
        url = f"{folder}?sort=name&page[size]=100"
        while url:
            page = self._json(url)
            yield from page["data"]
            url = page["links"]["next"]

    def _osf(self, host: Osf) -> Iterator[Remote]:
        storage = f"https://api.osf.io/v2/nodes/{host.project}/files/osfstorage"
        paths = ["/"]
        if host.folder:
            top = (entry["attributes"] for entry in self._osf_entries(f"{storage}/"))
            paths = [entry["path"] for entry in top if entry["name"] == host.folder]
        for path in paths:
            for entry in self._osf_entries(storage + path):
                file = entry["attributes"]
                if file["kind"] == "file" and file["size"]:
                    hashes = file["extra"]["hashes"]
                    algorithm: Any = "sha256" if hashes["sha256"] else "md5"
                    name, url = file["materialized_path"].removeprefix("/"), self._routed(entry["links"]["download"])
                    yield Remote(name, url, file["size"], algorithm, hashes[algorithm])

    def _figshare(self, host: Figshare) -> Iterator[Remote]:
        for file in self._json(f"https://api.figshare.com/v2/articles/{host.article}/files?page_size=1000"):
            if checksum := file["computed_md5"] or file["supplied_md5"]:
                yield Remote(file["name"], self._routed(file["download_url"]), file["size"], "md5", checksum)

    def _hugging_face(self, host: HuggingFace) -> Iterator[Remote]:
        # The user's Hugging Face token is not a mirror's business.
        api = HfApi(self._routed("https://huggingface.co"), token=False) if self._mirror else HfApi()
        headers = build_hf_headers(token=api.token)
        place: dict[str, Any] = {"repo_type": "dataset", "revision": host.revision}
        for file in api.list_repo_tree(host.repository, host.folder, recursive=True, **place):
            if isinstance(file, RepoFile):
                url = hf_hub_url(host.repository, file.path, endpoint=api.endpoint, **place)
                checksum = file.lfs.sha256 if file.lfs else file.blob_id
                yield Remote(file.path, url, file.size, "sha256" if file.lfs else "git", checksum, headers)

    def _open_neuro(self, host: OpenNeuro) -> Iterator[Remote]:
        query = {"query": SNAPSHOT_FILES, "variables": {"dataset": host.dataset, "version": host.version}}
        for file in self._json("https://openneuro.org/crn/graphql", query)["data"]["snapshot"]["files"]:
            # A large file's id is its git-annex key, which holds its checksum; a small one's is its git hash.
            key = ANNEX_KEY.match(file["id"])
            algorithm: Any = key[1].lower() if key else "git"
            if file["urls"]:
                url = self._routed(file["urls"][0])
                yield Remote(file["filename"], url, file["size"], algorithm, key[2] if key else file["id"])
