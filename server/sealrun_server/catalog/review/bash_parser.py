"""Parses the part of Bash's grammar that is beyond doubt, which zsh mostly shares, and refuses the rest.

An editor's grammar will not do here: it recovers from what it misreads, and passes over commands in
here-documents and expansions.
"""

import functools
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sealrun_server.catalog.review.bash_tree import (
    DECLARING,
    Arithmetic,
    Assignment,
    Command,
    Expansion,
    Function,
    Group,
    Part,
    Phrase,
    Redirect,
    Statement,
    Substitution,
    Text,
)

_DEEPEST = 60
_BLANKS = re.compile(r"(?:[ \t]|\\\n)*+(?:#[^\n]*)?")
_ENDS_WORD = r"(?=[ \t\n;&|()<>]|\Z)"
_CLOSER = re.compile(rf"(?:then|elif|else|fi|do|done|esac|\}}){_ENDS_WORD}|\)|;;|;&|\Z")
_OPENER = re.compile(rf"(?:if|while|until|for|case|function|\{{|\[\[){_ENDS_WORD}|\(\(?")
_PREFIX = re.compile(rf"(?:!|time(?: -p)?){_ENDS_WORD}")
_FUNCTION = re.compile(r"([\w:.-]++)[ \t]*+\([ \t]*+\)")
_REDIRECT = re.compile(r"(\d*+)(<<<|<<-?|&>>?|>>|>\||[<>]&|<>|[<>](?!\())")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*+)(?=(?:\[[^\n=]{1,200}\])?\+?=)", re.ASCII)
_DELIMITER = re.compile(rf"""(?:'([\w .!-]+)'|"([\w .!-]+)"|\\([\w.!-]+)|([\w.!-]+)){_ENDS_WORD}""")
_NAME = re.compile(r"[A-Za-z_]\w*|[\d@*#?$!-]", re.ASCII)
# zsh's flags that only split, join, sort or change case.
_FLAGS = r"\((?:[@fFLUuoOQkv]|[js]:[ ,;|/.\w-]*:|[js]/[ ,;|:.\w-]*/)++\)|="
_BRACED = re.compile(rf"({_FLAGS}|[#!](?!\}}))?([A-Za-z_]\w*|\d+|[@*#?$!-])", re.ASCII)
_OPERATOR = re.compile(r":?[-=+?]|##?|%%?|/|\^\^?|,,?|@|:(?!:=)|(?=\})")
_ORDINARY = re.compile(r"""[^ \t\n;&|()<>\[\]}'"`$\\]+|.""", re.DOTALL)
# Most words are just this, and so is the nothing that follows a command's last word.
_PLAIN_WORD = re.compile(r"[\w./:=,+%-]*+(?=[ \t\n;&|)])")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"'}
_ESCAPES |= dict.fromkeys(("e", "x1b", "x1B", "033"), "\x1b")
# The patterns are few and fixed, and re's own cache is too slow to ask at every character.
_compile = functools.cache(re.compile)


class Unreadable(Exception):
    def __init__(self, line: int, text: str) -> None:
        self.line, self.text = line, text


def parse(source: str, *, zsh: bool, line: int = 1) -> Group:
    """Raises Unreadable."""
    return _Parser(source, zsh, line, 0).script()


def _unescaped(escape: re.Match[str]) -> str:
    """The other escapes can spell any character, which NUL stands for."""
    return _ESCAPES.get(escape[1], "\0")


class _Parser:
    def __init__(self, source: str, zsh: bool, line: int, depth: int) -> None:
        self.source, self.zsh, self.depth = source, zsh, depth
        self.at = 0
        self._counted = (0, line)
        # The here-documents that start on the next line, each with its delimiter and whether that is quoted.
        self._documents: list[tuple[Redirect, str, bool]] = []

    def script(self) -> Group:
        body = self._list()
        if self.at < len(self.source) or self._documents:
            raise self._unreadable()
        return body

    # Scanning

    @property
    def line(self) -> int:
        start, line = self._counted
        self._counted = (self.at, line + self.source.count("\n", start, self.at))
        return self._counted[1]

    def _unreadable(self) -> Unreadable:
        return Unreadable(self.line, self.source[self.at : self.at + 40].partition("\n")[0])

    def _sees(self, *texts: str) -> bool:
        return self.source.startswith(texts, self.at)

    def _take(self, pattern: re.Pattern[str] | str) -> re.Match[str] | None:
        compiled = _compile(pattern) if isinstance(pattern, str) else pattern
        if found := compiled.match(self.source, self.at):
            self.at = found.end()
        return found

    def _expect(self, pattern: re.Pattern[str] | str) -> re.Match[str]:
        if found := self._take(pattern):
            return found
        raise self._unreadable()

    def _token(self, pattern: re.Pattern[str] | str) -> re.Match[str] | None:
        if self.source.startswith((" ", "\t", "\\", "#"), self.at):
            self._take(_BLANKS)
        return self._take(pattern)

    def _keyword(self, word: str) -> bool:
        return bool(self._token(word + _ENDS_WORD))

    def _skip_lines(self) -> bool:
        skipped = False
        while self._token("\n"):
            skipped = True
            documents, self._documents = self._documents, []
            for document in documents:
                self._document(*document)
        return skipped

    @contextmanager
    def _deeper(self) -> Iterator[None]:
        self.depth += 1
        if self.depth > _DEEPEST:
            raise self._unreadable()
        yield
        self.depth -= 1

    # Statements

    def _list(self, closer: str = "", *, certain: bool = True) -> Group:
        statements: list[Statement] = []
        with self._deeper():
            starts_line = self._skip_lines()
            while not _CLOSER.match(self.source, self.at):
                chain = [self._pipeline()]
                while joint := self._token(r"&&|\|\|"):
                    self._skip_lines()
                    chain.append(Group([self._pipeline()], certain=False, follows_failure=joint[0] == "||"))
                separator = self._token(r"&|;(?![;&])|(?=\n)")
                is_awaited = not separator or separator[0] != "&"
                statements.append(Group(chain, is_awaited, starts_line=starts_line))
                if not separator:
                    break
                starts_line = self._skip_lines()
        if closer:
            self._expect(closer)
        return Group(statements, certain)

    def _pipeline(self) -> Statement:
        has_prefix = False
        while self._token(_PREFIX):
            has_prefix = True
        stages = [self._command()]
        while self._token(r"\|(?!\|)&?"):
            self._skip_lines()
            stages.append(self._command())
        if len(stages) > 1:
            return Group(stages, certain=False, is_pipeline=True)
        # After !, the status is no longer the command's own.
        return Group(stages) if has_prefix else stages[0]

    def _command(self) -> Statement:
        self._take(_BLANKS)
        if named := self._take(_FUNCTION):
            return self._function(named[1])
        opener = self._take(_OPENER)
        if opener is None:
            return self._simple()
        if opener[0] == "function":
            self._take(_BLANKS)
            return self._function(self._expect(r"([\w:.-]+)(?:[ \t]*\([ \t]*\))?")[1])
        body, after = self._compound(opener[0]), Command(self.line)
        while self._redirect(after):
            pass
        # A redirection that fails keeps the body from running.
        return Group([after, body], certain=False) if after.redirects else body

    def _function(self, name: str) -> Function:
        line = self.line
        self._skip_lines()
        if not self._sees("{", "("):
            raise self._unreadable()
        return Function(name, self._command(), line)

    def _compound(self, opener: str) -> Statement:
        match opener:
            case "{":
                return self._list(r"\}")
            case "(":
                return self._list(r"\)", certain=False)
            case "((":
                return self._calculation()
            case "[[":
                return self._test()
            case "if":
                return self._if()
            case "for":
                return self._for()
            case "case":
                return self._case()
        return Group([self._list("do"), self._list("done")], certain=False)

    def _if(self) -> Group:
        condition, branches = self._list("then"), [self._list(certain=False)]
        while self._keyword("elif"):
            branches.append(Group([self._list("then"), self._list()], certain=False))
        if self._keyword("else"):
            branches.append(self._list(certain=False))
        self._expect("fi")
        return Group([condition, *branches])

    def _for(self) -> Group:
        if self._token(r"\(\("):
            head = self._calculation()
        else:
            head = Command(self.line, keyword="for")
            name = self._expect(r"[A-Za-z_]\w*")[0]
            self._skip_lines()
            items = self._words() if self._keyword("in") else [Phrase([Expansion("@", quoted=True)], "$@")]
            head.assignments.append(Assignment(name, items))
        self._token(";")
        self._skip_lines()
        self._expect("do" + _ENDS_WORD)
        return Group([head, self._list("done")], certain=False)

    def _case(self) -> Group:
        head = Command(self.line, keyword="case")
        head.words.append(self._needed_word())
        self._skip_lines()
        self._expect("in" + _ENDS_WORD)
        self._skip_lines()
        branches = []
        while not self._keyword("esac"):
            self._take(r"\(")
            head.words.append(self._needed_word())
            while self._token(r"\|"):
                head.words.append(self._needed_word())
            self._expect(r"\)")
            branches.append(self._list(r";;&?|;&|(?=esac)", certain=False))
            self._skip_lines()
        return Group([head, *branches])

    def _test(self) -> Command:
        test = Command(self.line, keyword="[[")
        while not self._keyword(r"\]\]"):
            if test.words and test.words[-1].written == "=~":
                test.words.append(self._word(is_regex=True))
            elif self._sees("\n"):
                self._skip_lines()
            elif not self._take(r"&&|\|\||[()]|[<>](?!\()"):
                test.words.append(self._needed_word())
        return test

    def _calculation(self) -> Command:
        return Command(self.line, [Phrase([self._arithmetic("(", "))")], "((")], keyword="((")

    def _simple(self) -> Command:
        command = Command(self.line)
        while True:
            if self._redirect(command):
                continue
            declares = not command.words or command.words[0].written in DECLARING
            if declares and (name := self._take(_ASSIGNMENT)):
                command.assignments.append(self._assignment(name[1]))
            elif (word := self._word()).written:
                # As in {name}<file, which opens a descriptor and sets the variable.
                is_descriptor = word.written[0] == "{" and self._sees("<", ">")
                if is_descriptor or (self.zsh and word.written == "}"):
                    raise self._unreadable()
                command.words.append(word)
            elif command.words or command.assignments or command.redirects:
                return command
            else:
                raise self._unreadable()

    def _assignment(self, name: str) -> Assignment:
        index = self._arithmetic("[", "]") if self._take(r"\[") else None
        appends = self._expect(r"\+?=")[0] == "+="
        if not self._take(r"\("):
            return Assignment(name, [self._word()], is_partial=appends or bool(index), index=index)
        items: list[Phrase] = []
        self._skip_lines()
        while not self._take(rf"\){_ENDS_WORD}"):
            items.append(self._needed_word())
            self._skip_lines()
        return Assignment(name, items, is_array=True, is_partial=appends or bool(index), index=index)

    def _redirect(self, command: Command) -> bool:
        found = self._token(_REDIRECT)
        if found and found[2] in ("<<", "<<-"):
            self._take(_BLANKS)
            delimiter = self._expect(_DELIMITER)
            command.redirects.append(Redirect(found[1], found[2], Phrase([], "")))
            self._documents.append(
                (command.redirects[-1], "".join(delimiter.groups("")), delimiter[4] is None)
            )
        elif found:
            command.redirects.append(Redirect(found[1], found[2], self._needed_word()))
        return bool(found)

    def _document(self, redirect: Redirect, delimiter: str, is_quoted: bool) -> None:
        start, line = self.at, self.line
        while True:
            end = self.at
            text = self._expect(r"[^\n]+\n?|\n" if is_quoted else r"(?:[^\n\\]|\\[\s\S])++\n?|\n")[0]
            text = text.replace("\\\n", "") if not is_quoted else text
            text = text.lstrip("\t") if redirect.operator == "<<-" else text
            if text.removesuffix("\n") == delimiter:
                break
            # Inside $( ), Bash also ends the document at such a line.
            if text.startswith(delimiter) and ")" in text:
                raise self._unreadable()
        body = self.source[start:end]
        inner = _Parser(body, self.zsh, line, self.depth + 1)
        redirect.target = Phrase([Text(body, True)] if is_quoted else inner._quoted(""), "<<")

    # Words

    def _words(self) -> list[Phrase]:
        words = []
        while self._take(_BLANKS) and (word := self._word()).written:
            words.append(word)
        return words

    def _needed_word(self) -> Phrase:
        self._take(_BLANKS)
        word = self._word()
        if not word.written:
            raise self._unreadable()
        return word

    def _word(self, *, is_regex: bool = False) -> Phrase:
        if not is_regex and (plain := self._take(_PLAIN_WORD)):
            return Phrase([Text(plain[0], False)] if plain[0] else [], plain[0][:200])
        start, brackets = self.at, 0
        parts: list[Part] = []
        while self.at < len(self.source):
            if self.source[self.at] in " \t\n;&)" and not brackets:
                break
            if self._take(r"[<>]\("):
                parts.append(Substitution(self._substituted(), quoted=True, is_process=True))
                continue
            if self.zsh and self.at > start and self._take(rf"\([N./D]+\){_ENDS_WORD}"):
                parts.append(Text("*", False))
                break
            character = self.source[self.at]
            # What is a pattern to Bash can be a qualifier that runs a command to zsh.
            is_pattern = not self.zsh and self.at > start and self.source[self.at - 1] in "?*+@!"
            if character == "(" and (is_regex or is_pattern or brackets):
                brackets += 1
            elif character == ")" and brackets:
                brackets -= 1
            elif character in " \t\n;&|()<>" and not brackets and not (is_regex and character == "|"):
                break
            parts += self._unquoted()
        return Phrase(parts, self.source[start : min(self.at, start + 200)].replace("\\\n", ""))

    def _unquoted(self) -> list[Part]:
        if not self._sees("\\", "'", '"', "$", "`"):
            return [Text(self._expect(_ORDINARY)[0], False)]
        if self._take(r'\$?"'):
            return self._quoted('"')
        if self._take(r"\\\n"):
            return []
        if found := self._take(r"\\(.)|'([^']*)'"):
            return [Text(found[1] or found[2], True)]
        if found := self._take(r"\$'((?:[^'\\]|\\[\s\S])*+)'"):
            return [Text(re.sub(r"(?s)\\(x1[bB]|033|.)", _unescaped, found[1]), True)]
        if self._sees("'"):
            raise self._unreadable()
        return [self._dollar(quoted=False) or Text(self._expect(_ORDINARY)[0], False)]

    def _quoted(self, closer: str) -> list[Part]:
        """Up to a double quote, or with no closer to the end of a here-document."""
        parts: list[Part] = [Text("", True)]
        while not self._take(closer or r"\Z"):
            if self._sees("\\") and (escaped := self._take(rf"\\([$`\\\n{closer}])")):
                parts.append(Text(escaped[1].strip("\n"), True))
            else:
                part = self._dollar(quoted=True, in_string=bool(closer))
                parts.append(part or Text(self._expect(r'[^"$`\\]+|["$\\]')[0], True))
        return parts

    def _dollar(self, *, quoted: bool, in_string: bool = False) -> Part | None:
        if not self._sees("$", "`"):
            return None
        if self._sees("`"):
            line = self.line
            code = self._expect(r"`((?:[^`\\]|\\[\s\S])*+)`")[1]
            code = re.sub(r'\\([$`\\"])' if in_string else r"\\([$`\\])", r"\1", code)
            return Substitution(_Parser(code, self.zsh, line, self.depth + 1).script(), quoted)
        if self._sees("$\\\n") or (self.zsh and self._sees("$=", "$~", "$^", "$+")):
            raise self._unreadable()
        if self._take(r"\$\(\("):
            return self._arithmetic("(", "))")
        if self._take(r"\$\["):
            return self._arithmetic("[", "]")
        if self._take(r"\$\("):
            return Substitution(self._substituted(), quoted)
        if self._take(r"\$\{"):
            with self._deeper():
                return self._braced(quoted)
        if name := _NAME.match(self.source, self.at + 1):
            self.at = name.end()
            if self.zsh and self._take(r"\["):
                return Expansion(name[0], quoted, index=self._arithmetic("[", "]"))
            return Expansion(name[0], quoted, ":" if self.zsh and self._take("(?=:[A-Za-z&])") else "")
        return None

    def _substituted(self) -> Group:
        waiting, self._documents = self._documents, []
        body = self._list(r"\)")
        if self._documents:
            raise self._unreadable()
        self._documents = waiting
        return body

    def _braced(self, quoted: bool) -> Expansion:
        prefix, name = self._expect(_BRACED).groups("")
        every = self._take(r"\[([@*])\]")
        index = self._arithmetic("[", "]") if not every and self._take(r"\[") else None
        operator = self._expect(_OPERATOR)[0]
        # zsh reads brackets in a default as a qualifier, and either shell runs <( ) there.
        refused = ("<(", ">(") if operator[:1] in "#%/" and not self.zsh else ("(",)

        def piece() -> list[Part]:
            if not quoted:
                if self._sees(*refused):
                    raise self._unreadable()
                return self._unquoted()
            # Between double quotes, the shells disagree about what single quotes hide.
            if self._sees("'", "$'"):
                return [Text(self._expect(r"""\$?'(?:[^'"`$}\\]|\\\w)*+'""")[0] and "\0", True)]
            return self._unquoted() if not self._sees("$", "`") else self._expanded()

        operand = self._until(r"\}", piece)
        return Expansion(name, quoted, operator, operand, prefix, index, every[1] if every else "")

    def _expanded(self) -> list[Part]:
        return [self._dollar(quoted=True) or Text(self._expect(_ORDINARY)[0], True)]

    def _until(self, closer: str, piece: Callable[[], list[Part]]) -> list[Part]:
        parts: list[Part] = []
        while not self._take(closer):
            parts += piece()
        return parts

    def _arithmetic(self, opener: str, closer: str) -> Arithmetic:
        parts: list[Part] = []
        brackets = 0
        with self._deeper():
            while brackets or not self._sees(closer[0]):
                brackets += self._sees(opener) - self._sees(closer[0])
                if self._take('"'):
                    parts += self._quoted('"')
                elif self._sees("'", "\\"):
                    parts.append(Text(self._expect(r"'[\w .-]*'|\\\n")[0], True))
                else:
                    parts += self._expanded()
        self._expect(re.escape(closer))
        return Arithmetic(parts)
