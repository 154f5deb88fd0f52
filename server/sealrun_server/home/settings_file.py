"""Reading settings.toml. Light enough for the CLI to import on every call."""

import json
from pathlib import Path
from typing import Any

from sealrun_shared.errors import Invalid
from sealrun_shared.toml_text import parse_toml


def read_settings_file(path: Path) -> dict[str, Any]:
    content = path.read_bytes()
    if not json.detect_encoding(content).startswith("utf-8"):
        raise Invalid(
            f"{path} is saved as UTF-16 or UTF-32, as Windows PowerShell's > does and Notepad's \"Unicode\". "
            "Save it again with the encoding UTF-8."
        )
    try:
        return parse_toml(content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Invalid(
            f"{path}, line {line}: This is not UTF-8 text. The file was probably saved in a legacy code page "
            "(ANSI, Windows-1252). Save it again with the encoding UTF-8."
        ) from None
    except Invalid as error:
        raise Invalid(f"{path} is not valid TOML: {error.message}") from error
