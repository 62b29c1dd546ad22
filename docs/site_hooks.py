"""MkDocs hooks that let the same Markdown files serve the repository and the site."""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

README = Path(__file__).parents[1] / "README.md"
LINK = re.compile(r"\[([^\[\]]*)\]\(([^)\s]+)\)")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """The README is the home page, so its links must start from docs/."""

    def from_docs(link: re.Match[str]) -> str:
        is_path = not link[2].startswith(("http:", "https:", "#"))
        return f"[{link[1]}]({posixpath.relpath(link[2], 'docs')})" if is_path else link[0]

    files.append(File.generated(config, "index.md", content=LINK.sub(from_docs, README.read_text())))
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    """The site holds nothing from outside docs/, so a link to a source file becomes its plain text."""

    def within_site(link: re.Match[str]) -> str:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(page.file.src_uri), link[2]))
        return link[1] if target.startswith("../") else link[0]

    return LINK.sub(within_site, markdown)
