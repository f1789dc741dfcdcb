"""A MkDocs hook that puts the pages from the top of the repository into the site."""

from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

PAGES = {"index.md": "README.md"} | {n: n for n in ("CHANGELOG.md", "CONTRIBUTING.md", "LICENSE")}


def on_files(files: Any, config: Any) -> None:
    for name, source in PAGES.items():
        text = Path(config.config_file_path).with_name(source).read_text()
        files.append(File.generated(config, name, content=text.replace("](docs/", "](")))
