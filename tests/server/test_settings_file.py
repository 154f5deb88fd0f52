"""settings.toml, as editors save it."""

import pytest

from sealrun_server.home.folder import Folder
from sealrun_server.home.settings import load_settings
from sealrun_shared.errors import Invalid

TEXT = '# Büro\u00a0Nord\r\nurl = "https://sealrun.example"\r\n'


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXT.encode("utf-16"), "UTF-16"),
        (TEXT.encode("utf-16-le"), "UTF-16"),
        (TEXT.encode("cp1252"), "line 1: .* legacy code page"),
        (TEXT.replace("url ", "url\u00a0").encode("utf-8-sig"), "line 2, column 4 has a no-break space"),
        (TEXT.replace("\n", "").encode(), "carriage return alone"),
        (f"```toml\n{TEXT}```".encode(), "line 1 is a Markdown code fence"),
        (TEXT.replace('"h', "\u201ch").encode(), "Replace it with a straight quote"),
    ],
)
def test_the_cause_is_named(tmp_path, content, cause):
    folder = Folder(tmp_path)
    folder.settings.write_bytes(content)
    with pytest.raises(Invalid, match=cause):
        load_settings(folder)
