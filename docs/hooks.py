"""Lets the site follow links that leave `docs/`, such as those to the README and the examples.

The pages are written to be read as plain files, so they link to files of the repository. MkDocs
knows only what is in `docs/`. These hooks add each linked file to the site, under `repository/`,
and point the links at it. A link to a file that does not exist still fails the build.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
OUTSIDE = "repository/"
RELATIVE_LINK = re.compile(r"(?<=\]\()(?!\w+:|/)[^)#\s]+")


def on_files(files, config):
    unread = list(files.documentation_pages())
    while unread:
        page = unread.pop()
        for link in RELATIVE_LINK.findall(page.content_string):
            path = _target(page, link)
            if (ROOT / path).is_file() and not files.get_file_from_path(_in_site(path)):
                added = File.generated(config, _in_site(path), content=_as_markdown(path))
                files.append(added)
                unread.append(added)
    return files


def on_page_markdown(markdown, page, **_):
    def pointed(link):
        target = _in_site(_target(page.file, link[0]))
        return posixpath.relpath(target, posixpath.dirname(page.file.src_uri) or ".")

    return RELATIVE_LINK.sub(pointed, markdown)


def _target(page, link):
    """The path in the repository to which a page's link leads."""
    uri = page.src_uri
    source = uri.removeprefix(OUTSIDE) if uri.startswith(OUTSIDE) else f"docs/{uri}"
    return posixpath.normpath(posixpath.join(posixpath.dirname(source), link))


def _in_site(path):
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return OUTSIDE + (path if path.endswith(".md") else f"{path}.md")


def _as_markdown(path):
    text = (ROOT / path).read_text(encoding="utf-8")
    if path.endswith(".md"):
        return text
    language = Path(path).suffix[1:].replace("ipynb", "json")
    return f"# {path}\n\n````{language}\n{text}````\n"
