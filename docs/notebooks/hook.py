"""Shows each notebook as a page of the manual, with the outputs that it has stored."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files


def _blocks(notebook: Path) -> Iterator[str]:
    for cell in json.loads(notebook.read_text(encoding="utf-8"))["cells"]:
        source = "".join(cell["source"])
        yield source if cell["cell_type"] == "markdown" else f"```python\n{source}\n```"
        for output in cell.get("outputs", ()):
            data = {kind: "".join(lines) for kind, lines in output.get("data", {}).items()}
            if "image/png" in data:
                yield f'<img alt="The result" src="data:image/png;base64,{data["image/png"]}">'
            elif "text/html" in data:
                yield f'<div class="output">{data["text/html"]}</div>'
            elif text := data.get("text/plain") or "".join(output.get("text", ())):
                yield f"```text\n{text}\n```"
    yield f'<a href="../{notebook.name}" download>Download this notebook.</a>'


def on_files(files: Files, config: Any) -> None:
    for file in [file for file in files if file.src_uri.endswith(".ipynb")]:
        page = "\n\n".join(_blocks(Path(file.abs_src_path)))
        files.append(File.generated(config, file.src_uri.replace(".ipynb", ".md"), content=page))


def on_page_markdown(markdown: str, **_: Any) -> str:
    return re.sub(r"(\]\([\w/-]+)\.ipynb\)", r"\1.md)", markdown)
