"""An MkDocs hook that makes the site's navigation from the map in index.md."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig

ROW = re.compile(r"^\| \[(.+?)\]\((.+?)\)", re.MULTILINE)


def on_config(config: MkDocsConfig) -> None:
    """Makes a section of each heading, with the pages that begin the rows of its table."""
    index = Path(config.docs_dir, "index.md").read_text(encoding="utf-8")
    config.nav = [{"Home": "index.md"}]
    for section in index.split("\n## ")[1:]:
        heading = section.splitlines()[0]
        config.nav.append({heading: [{title: page} for title, page in ROW.findall(section)]})
