import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from upstep import DataError
from upstep.studies.download import fetch_credit


def test_the_download_is_checked_and_cached(tmp_path):
    (tmp_path / "credit.csv").write_bytes(contents := b"a,b\n1,2\n")
    right, cache = hashlib.sha256(contents).hexdigest(), tmp_path / "cache"
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/credit.csv"
        with pytest.raises(DataError, match="expected hash"):
            fetch_credit(url, cache=cache)
        with pytest.raises(DataError, match=r"cannot download.*--data"):
            fetch_credit(url + ".absent", right, cache)
        assert not list(cache.iterdir())
        assert fetch_credit(url, right, cache).read_bytes() == contents
        server.shutdown()
    assert fetch_credit(url, right, cache).read_bytes() == contents
