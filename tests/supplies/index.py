"""Wheels that tests make, and a package index on loopback that serves them."""

import contextlib
import functools
import hashlib
import http.server
import threading
import zipfile

NO_WAY_OUT = {"HTTP_PROXY": "http://127.0.0.1:1", "NO_PROXY": "", "no_proxy": ""}
"""A machine's variables with which it reaches no index."""


def wheel(folder, name, version, needs=(), python=None):
    """Its module has `VERSION`, and its program of the same name prints that."""
    module = name.replace("-", "_")
    info, about = f"{module}-{version}.dist-info", [f"Requires-Dist: {each}" for each in needs]
    about += [f"Requires-Python: {python}"] * bool(python)
    files = {
        f"{module}.py": f"VERSION = {version!r}\ndef main(): print(VERSION)\n",
        f"{info}/METADATA": "\n".join(
            ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *about, ""]
        ),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {module}:main\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{each},,\n" for each in [*files, f"{info}/RECORD"])
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path := folder / f"{module}-{version}-py3-none-any.whl", "w") as archive:
        for each, text in files.items():
            archive.writestr(each, text)
    return path


class Index(http.server.ThreadingHTTPServer):
    """`downloads` lists the wheels that machines asked for. They get them once `gate` is set."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), functools.partial(_Handler, directory=folder))
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        self.gate, self.downloads = threading.Event(), []
        self.gate.set()

    def add(self, name, version, **more):
        folder = wheel(self.folder / name, name, version, **more).parent
        links = []
        for path in folder.glob("*.whl"):
            with zipfile.ZipFile(path) as archive:
                [about] = [each for each in archive.namelist() if each.endswith("/METADATA")]
                path.with_suffix(".whl.metadata").write_bytes(archive.read(about))
            digest = hashlib.sha256(path.read_bytes()).hexdigest()
            links.append(f'<a href="{path.name}#sha256={digest}" data-core-metadata="true">x</a>')
        (folder / "index.html").write_text("".join(links))

    def handle_error(self, *_):
        pass


class _Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path.endswith(".whl"):
            self.server.downloads.append(self.path)
            self.server.gate.wait(100)
        super().do_GET()

    def end_headers(self):
        self.send_header("Cache-Control", "no-cache")
        super().end_headers()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(folder):
    with Index(folder) as index:
        threading.Thread(target=index.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield index
        finally:
            index.gate.set()
            index.shutdown()
