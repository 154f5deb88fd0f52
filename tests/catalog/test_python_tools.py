import pytest
from hypothesis import given
from hypothesis import strategies as st

from sealrun_server.catalog.definition import parse_definition
from sealrun_server.catalog.folder import read_folder, template, write_folder
from sealrun_server.catalog.review.examine import examine
from sealrun_shared.dependencies import lock_heading, pins_of
from sealrun_shared.errors import Invalid

HASH = f"--hash=sha256:{'a' * 64}"
BASE = {"platform": "linux", "suffix": "x", "shell": "python", "source": "def execute(): pass"}


def review(source, parameters=({"name": "text", "required": True},), **fields):
    fields = BASE | {"source": source, "risk": "read_only", "parameters": list(parameters)} | fields
    return examine([parse_definition(fields)])[0]


def test_a_lock_is_reduced_to_its_pins():
    marker = "; (python_full_version < '3.13' and sys_platform != 'win32') or os_name == 'nt'"
    lock = f"# a note \\\na.b==1!2.0+cpu {marker} \\\n    {HASH} \\\n    {HASH}\n    # via c\n\nc==1 {HASH}"
    assert pins_of(lock) == f"a.b==1!2.0+cpu {marker} {HASH} {HASH}\nc==1 {HASH}\n"


@pytest.mark.parametrize(
    "line",
    [
        "a==1",
        f"a>=1 {HASH}",
        f"a==1.* {HASH}",
        f"a @ file:///a.whl {HASH}",
        f"./a==1 {HASH}",
        f"a.whl==1 {HASH}",
        f"a==1 --no-binary a {HASH}",
        f"a==1 ; os_name == 'x' -e . {HASH}",
        f"a==${{HOME}} {HASH}",
        f"a==1 {HASH}\r-r other.txt",
        f"a==1 --hash=md5:{'a' * 32}",
        "--find-links .",
    ],
)
def test_a_lock_holds_nothing_else(line):
    with pytest.raises(Invalid, match="only names pinned"):
        parse_definition(BASE | {"dependencies": ["a"], "lock": line})


@given(st.text("a1=;-/@:#$' \\\n\r", max_size=6), st.integers(0, 30))
def test_no_edit_gets_a_place_or_an_option_past_the_check(inserted, place):
    lock = f"a==1 ; os_name == 'x' {HASH}"
    try:
        pins = pins_of(lock[:place] + inserted + lock[place:]).replace(f" {HASH}", "")
    except Invalid:
        return
    assert not set(pins) & set("/@:#$\\\r") and not any(word.startswith("-") for word in pins.split())


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"platform": "macos"}, "only for Linux"),
        ({"success_codes": [0, 1]}, "not for Python"),
        ({"dependencies": ["a @ file:///a"]}, "URLs, paths and options"),
        ({"dependencies": ["-e ."]}, "URLs, paths and options"),
        ({"dependencies": ["a-1.tar.gz"]}, "URLs, paths and options"),
        ({"shell": "bash", "dependencies": ["a"]}, "only for 'shell' python"),
        ({"parameters": [{"name": "a", "position": 1}]}, "by its name"),
        ({"parameters": [{"name": "a", "secret": True, "fixed": True, "default": "x"}]}, "stored secret"),
        (
            {"shell": "bash", "parameters": [{"name": "a", "secret": True, "fixed": True}]},
            "cannot be 'fixed'",
        ),
    ],
)
def test_a_faulty_definition_is_refused(fields, said):
    with pytest.raises(Invalid, match=said):
        parse_definition(BASE | fields)


def test_a_folder_keeps_its_lock_whatever_the_line_ends(tmp_path):
    wanted = ["a[b] >=1, <2 ; python_version < '3.13'"]
    lock = f"{lock_heading(wanted)}\na==1 \\\n    {HASH}\n"
    definition = template("linux", "x", python=True) | {"dependencies": wanted, "lock": lock}
    write_folder(definition, tmp_path)
    (tmp_path / "requirements.lock").write_text(lock, encoding="utf-8-sig", newline="\r\n")
    assert read_folder(tmp_path) == definition
    assert examine([parse_definition(definition)])[0].blockers == []
    assert "changed since" in examine([parse_definition(definition | {"dependencies": ["a"]})])[0].blockers[0]


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("def execute(text:\n", "Line 1: Python cannot parse"),
        ("def execute(text): pass\nreturn 1", "Line 2: Python cannot parse"),
        pytest.param("x = " + "-" * 100_000 + "1", "cannot parse", id="deep"),
        ("def run(text): pass", "no function named execute"),
        ("def execute(): pass", "takes no keyword 'text'"),
        ("def execute(text, *, more): pass", "needs 'more'"),
    ],
)
def test_what_cannot_run_blocks_publication(source, said):
    assert said in review(source).blockers[0]


def test_an_optional_parameter_needs_a_default_on_one_side():
    assert "may leave it out" in review("def execute(a): pass", [{"name": "a"}]).blockers[0]
    assert review("def execute(a=1): pass", [{"name": "a"}]).blockers == []


_IMPORTS = (
    "import os, subprocess, tempfile, httpx as h\nfrom pathlib import Path\nfrom shutil import rmtree\n"
    "from urllib.request import urlopen\n"
)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("rmtree(text)", "'shutil.rmtree' appears to change"),
        ("open('/etc/motd', mode='a')", "'open' appears to change"),
        ("(Path('/srv') / text).write_text('x')", "'.write_text' appears to change"),
        ("subprocess.run(['systemctl', 'restart', text])", "'systemctl restart text' appears to change"),
        ("subprocess.run('nginx -s reload', shell=True)", "'nginx -s reload' is not known"),
        ("subprocess.run(['find', text])", "'find text' is not known"),
        ("subprocess.run(['ls'], env={'LD_PRELOAD': 'a'})", "'subprocess.run' is not known"),
        ("h.post('https://example.com/a')", "'httpx.post' is not known"),
        ("urlopen('https://example.com/a', b'')", "'urllib.request.urlopen' is not known"),
        ("import boto3", "'import boto3' is not known"),
        ("from json import loads as eval", "'from json import loads as eval' is not known"),
        ("list(map(os.remove, ['a']))", "'os.remove' appears to change"),
        ("run = subprocess.run", "'subprocess.run' is not known"),
        ("system = os", "'os' is not known"),
        ("getattr(Path('a'), 'unlink')()", "'getattr' is not known"),
        ("Path('a').replace('b')", "'.replace' is not known"),
        ("Path('a').open(*['w'])", "'.open' appears to change"),
        ("os.environ['PATH'] = '.'", "'os.environ' is not known"),
        ("Path('a').mode = 1", "'setting .mode' is not known"),
        ("().__class__", "'.__class__' is not known"),
        ("type(open('a', 'rb', 0))('b', 'w')", "'type' is not known"),
        ("open('a', 'rb', 0).__init__('b', 'w')", "'.__init__' is not known"),
        ("kind = Path; kind.replace(Path('a'), 'b')", "'.replace' is not known"),
        ("self = h.get('https://example.com'); self.method = 'DELETE'", "'setting .method' is not known"),
        ("tempfile.mkdtemp(dir='/etc')", "'tempfile.mkdtemp' is not known"),
        ("str = lambda _: 'reboot'; os.system(str('ls'))", "'os.system' is not known"),
        ("import xml.etree.ElementTree as X; X.parse('a').write('b')", "ElementTree.parse' is not known"),
        ("from boto3 import client, resource", "'import boto3' is not known"),
        (
            "line = ['find', '.']; line.append('-delete'); subprocess.run(line)",
            "'subprocess.run' is not known",
        ),
        ("a = ['find', '.']; b = a; b[1] = '-delete'; subprocess.run(a)", "'subprocess.run' is not known"),
        ("a = b = ['find', '.']; b[1] = '-delete'; subprocess.run(a)", "'subprocess.run' is not known"),
        (
            "a = ['find']; subprocess.run(a).args.append(text); subprocess.run(a)",
            "'subprocess.run' is not known",
        ),
        ("subprocess.run('nginx -s reload'.split())", "'nginx -s reload' is not known"),
        ("def run(line): os.system(line)\n    run('ls'); run('frob')", "'frob' is not known"),
        (
            "def run(line): os.system(line)\n    run('ls'); list(map(run, ['frob']))",
            "'os.system' is not known",
        ),
        ("def run(line): os.system(line)\n    run(text)", "can run any command"),
        ("os.system(__doc__)\nif False: __doc__ = 'ls'", "'os.system' is not known"),
        ("import sqlite3; sqlite3.connect('/a.db')", "'sqlite3.connect' is not known"),
        (
            "import sqlite3; sqlite3.connect('file:a?mode=ro', uri=True).execute('vacuum into 1')",
            "'.execute' is not",
        ),
        ("import socket; subprocess.run(['ls'], stdout=socket.socket())", "'subprocess.run' is not known"),
        ("exec('1')", "'exec' is not known"),
        ("h.get(f'https://{text}/a')", "contacts a host"),
        ("line = 'ls ' + text; os.system(line)", "can run any command"),
        ("subprocess.run(['bash', '-c', f'ls {text}'])", "can run any command"),
        ("eval(text)", "can run any command"),
    ],
)
def test_what_is_not_known_to_read_is_named(body, said):
    found = review(f"{_IMPORTS}def execute(text):\n    {body}")
    assert found.blockers == []
    assert found.concerns[0].startswith("Line 6") and said in found.concerns[0]


@pytest.mark.parametrize(
    "body",
    [
        "open(text).read().replace('a', 'b')",
        "return [each.name for each in Path(text).iterdir() if each.stat().st_size]",
        "subprocess.run(['df', '-h', text], capture_output=True, shell=False).stdout.splitlines()",
        "subprocess.check_output('ps aux | sort -k3', shell=True)",
        "h.get(f'https://example.com/{text}', timeout=5).json()",
        "return type(text).__name__, type(text) is str, Path.home().name.replace('a', 'b')",
        "import optparse; p = optparse.OptionParser(__doc__); p.add_option('--warn-at'); p.parse_args()[0].warn_at",
        "import xml.etree.ElementTree as X; return X.fromstring(text).find('a').attrib",
        "line = ['df', '-h', text]; print(' '.join(line)); subprocess.run(line)",
        "def run(line): return subprocess.getoutput(line)\n    return run('uptime'), run(line='df -h')",
        "for each in ('uptime', 'df -h'): subprocess.run(each.split())",
        "import sqlite3; sqlite3.connect('file:/a.db?mode=ro', uri=True).execute('select 1').fetchall()",
        "import configparser; c = configparser.ConfigParser(); c.read(text); c.has_section('a'), c.options('a')",
        "import socket; s = socket.socket(); s.settimeout(1); s.connect_ex(('example.com', 443))",
        "return 'A' in os.environ, os.environ['HOME'], os.path.exists(text)",
        "folder = tempfile.mkdtemp(); open(f'{folder}/a', 'w').write(text); rmtree(folder)",
    ],
)
def test_what_only_reads_is_clean(body):
    found = review(f"{_IMPORTS}def execute(text):\n    {body}")
    assert (found.blockers, found.concerns, found.changes) == ([], [], False)


def test_a_class_of_its_own_lends_no_name_to_a_method_that_changes():
    own = "from pathlib import Path\nclass A:\n    def tally(self): pass\n    def unlink(self): pass\n"
    lent = review(f"{own}def execute(text): A().tally()")
    assert lent.concerns == [] and ".tally is taken to be the script's own" in lent.needs_trust
    assert "'.unlink'" in review(f"{own}def execute(text): Path(text).unlink()").concerns[0]


def test_a_private_name_of_its_own_counts_only_on_self():
    own = "import psutil\nclass A(Exception):\n    def _send_signal(self): super().__init__(self._send_signal)\n"
    assert review(f"{own}def execute(text): pass").concerns == []
    assert (
        "'._send_signal'" in review(f"{own}def execute(text): psutil.Process(1)._send_signal(9)").concerns[0]
    )


def test_a_function_of_its_own_does_not_pass_for_an_imported_one():
    source = "import shutil\nfrom tempfile import mkdtemp\ndef mkdtemp(): return '/etc'\n"
    assert review(f"{source}def execute(text): shutil.rmtree(mkdtemp())").changes


@pytest.mark.parametrize(("package", "concerns"), [("PyYAML", 0), ("left-pad", 1)])
def test_a_dependency_must_be_known_even_if_it_is_not_imported(package, concerns):
    lock = f"{lock_heading([package])}\n{package}==1 {HASH}\n"
    found = review("def execute(text): pass", dependencies=[package], lock=lock)
    assert [package in each for each in found.concerns] == [True] * concerns


def test_a_value_is_followed_through_keyword_arguments():
    assert "can run any command" in review("def execute(**given): exec(given['text'])").concerns[0]
