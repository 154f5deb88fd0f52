"""Whether a program for awk, sed, Perl, WMI or a database only reads."""

import re

from sealrun_server.catalog.review.values import ANY, NUMBER, PLAIN, SCRATCH, is_exact

_AWK_TOKEN = re.compile(
    r'(?P<skip>[ \t]+|\\\n|#.*)|"(?:[^"\\\n]|\\[\s\S])*+"|[A-Za-z_]\w*'
    # Where a number runs into a name, the awks disagree about where the name starts.
    r"|[\d.]++(?:[eE][-+]?\d++)?+(?P<joined>\w)?|\|\||&&|\+\+|--|>>|[\s\S]"
)
_AWK_REGEX = re.compile(r"(?:\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\\n])*+\]|\\.|[^/\[\\\n])*+/")
_AWK_BEFORE_REGEX = {"print", "printf", "return", "else", "do", "exit", "||", "&&", *"\n;{}(,[!~=<>?:+-*/%^"}
# After these, one awk starts a regular expression where another divides.
_AWK_AMBIGUOUS = {"++", "--", "length", "getline", "in", "case", "$"}
_AWK_STREAMS = ('"/dev/stderr"', '"/dev/stdout"')

_SED_GAP = re.compile(r"(?:[\s;{}]|#.*)*+")
_SED_LINE = re.compile(r"[+~]?\d+(?:~\d+)?|\$")
_SED_END = r"[ \t]*+(?=[;}\n#]|\Z)"
_SED_PLAIN = re.compile(
    rf"\{{|(?:[pPdDnNgGhHxlz=]|[qQ] ?\d*|[btT:][ \t]*\w*){_SED_END}|[aic](?:[^\\\n]|\\[\s\S])*+(?=\n|\Z)"
)
_SED_FLAGS = re.compile(rf"[gpiImM\d]*{_SED_END}")
_SED_BRACKETS = r"\[\^?\]?(?:\[:\w+:\]|\[(?![.=:])|[^\]\[\n])*+\]"

# A pattern or a replacement in which Perl evaluates nothing: no variable but $1 to $9, and no (?{ }).
_PERL_TEXT = r"(?:\\[^\ncNpP]|\$(?:[1-9](?![\[{-])|(?=/))|\((?!\?\??\{|\*)|[^\\/$@(\n])*+"
_PERL_MATCH = rf"m?/{_PERL_TEXT}/[gimsx]*"
_PERL_STATEMENT = (
    rf"(?:s/{_PERL_TEXT}/{_PERL_TEXT}/[gimsx]*|chomp"
    r'|print(?: \$[1-9_]| \$&| \$F\[-?\d+\]| "(?:\$[1-9]|\\[nt]|[\w ,.])*")?)'
    rf"(?: (?:if|unless|while) (?:{_PERL_MATCH}|\({_PERL_MATCH}\)))?"
)
_PERL = re.compile(rf"\s*+(?:{_PERL_STATEMENT}\s*+(?:;\s*+|\Z))++")

# Listing these makes Windows check its MSI packages, and repair them.
_REPAIRING_CLASSES = ("win32_product", "cim_product")
REPAIRING_CLASS = re.compile(rf"(?i)\b({'|'.join(_REPAIRING_CLASSES)})\b")
_WMI_QUERY = re.compile(r"\s*+(?:select\s[\w\s,*]*?\bfrom\s++|(?:associators|references)\s++of\s*+\{)")

QUERIES_DATABASE = (
    "it queries a database, where a view can do more than read and SQLite creates a missing file"
)
_SQL_FUNCTIONS = (
    "count|min|max|sum|avg|round|length|lower|upper|substr|coalesce|ifnull|cast|date|datetime|strftime|now"
    "|version|group_concat|in|and|or|not|where|from|select|exists"
)


def awk_only_reads(program: str) -> bool:
    """No system(), pipe, redirection of print, extension or network file."""
    if ANY in program or SCRATCH in program or re.search("/inet[46]?/(tc|ud)p", program):
        return False
    at, last = 0, "\n"
    # For each open bracket, whether it holds a statement's condition.
    brackets: list[bool] = []
    printing_at: int | None = None
    while token := _AWK_TOKEN.match(program, at):
        at, text = token.end(), token[0]
        if token["skip"]:
            continue
        if token["joined"] or text in ("system", "extension", "|", "@", '"', PLAIN):
            return False
        if text == "/" and last in _AWK_AMBIGUOUS:
            return False
        if printing_at == len(brackets) and last in (">", ">>") and text not in _AWK_STREAMS:
            return False
        if printing_at is not None and last in _AWK_STREAMS and text not in ";}\n":
            return False
        if text == "/" and last in _AWK_BEFORE_REGEX:
            if not (regex := _AWK_REGEX.match(program, at)):
                return False
            at, text = regex.end(), "regex"
        elif text in ("print", "printf"):
            printing_at = len(brackets)
        elif text == "(":
            brackets.append(last in ("if", "while", "for"))
        elif text == ")" and brackets and brackets.pop():
            text = ";"
        elif text == "\n" and last in (",", "&&", "||", "?", ":"):
            continue
        elif text in ";}\n":
            printing_at = None
        last = text
    return True


def sed_only_reads(program: str) -> bool:
    """Only commands and flags that print or edit the stream: not w, W or e."""
    if ANY in program or SCRATCH in program:
        return False
    scanner = _SedScanner(program.replace(NUMBER, "1"))
    while scanner.take(_SED_GAP) and scanner.at < len(program):
        if not scanner.command():
            return False
    return True


class _SedScanner:
    def __init__(self, program: str) -> None:
        self.program, self.at = program, 0

    def take(self, pattern: re.Pattern[str] | str) -> re.Match[str] | None:
        if found := re.compile(pattern).match(self.program, self.at):
            self.at = found.end()
        return found

    def command(self) -> bool:
        if not self._address() or (self.take(r"[ \t]*+,[ \t]*+") and not self._address()):
            return False
        self.take(r"[ \t!]*+")
        if not (start := self.take(r"([sy])([/|#,!%;=~+^&:@_])")):
            return bool(self.take(_SED_PLAIN))
        delimiter = start[2]
        if delimiter in ":@_" and PLAIN in self.program:
            return False
        return (
            self._delimited(delimiter, is_regex=start[1] == "s")
            and self._delimited(delimiter, is_regex=False)
            and bool(self.take(_SED_FLAGS))
        )

    def _address(self) -> bool:
        if opened := self.take(r"/|\\([|#,%])"):
            return self._delimited(opened[1] or "/", is_regex=True) and bool(self.take("[IM]*"))
        self.take(_SED_LINE)
        return True

    def _delimited(self, delimiter: str, *, is_regex: bool) -> bool:
        end = re.escape(delimiter)
        ordinary = rf"{_SED_BRACKETS}|[^\\\n\[{end}]" if is_regex else rf"[^\\\n{end}]"
        return bool(self.take(rf"(?:\\[\s\S]|{ordinary})*+{end}"))


def perl_only_reads(program: str) -> bool:
    """Only the one-liners that stand in for sed and grep."""
    return is_exact(program) and bool(_PERL.fullmatch(program))


def wmi_only_reads(class_or_query: str) -> bool:
    """Whether its class is certainly not one that repairs software."""
    text = class_or_query.lower()
    if REPAIRING_CLASS.search(text):
        return False
    query = _WMI_QUERY.match(text[:2000])
    start, *unknown = re.split(f"[{ANY}{PLAIN}]", text[query.end() if query else 0 :], maxsplit=1)
    is_class = re.match(r"[a-z0-9]+_", start)
    return not unknown or bool(is_class and not any(each.startswith(start) for each in _REPAIRING_CLASSES))


def sql_only_reads(statement: str) -> bool:
    """One SELECT or SHOW, which calls only functions that compute."""
    text = statement.strip().removesuffix(";").lower()
    # PostgreSQL takes (1).name as a call, and MariaDB's NEXT VALUE advances a sequence.
    refused = rf"[;\\{ANY}]|/\*|--|#|\binto\b|\)\s*+\.|\bnext\s"
    if not text.startswith(("select ", "show ")) or re.search(refused, text):
        return False
    return "(" not in re.sub(rf"(?<![\w.])({_SQL_FUNCTIONS}) ?\(", "", text)
