"""A template without its comments, which can't alter a member. What might not be a comment is kept."""

import ast
import re
from dataclasses import dataclass, field
from pathlib import PurePath

from hpcluq.models.programs.templates import pieces
from hpcluq.section import file_digest

SHELLS = {"sh", "bash", "dash", "ksh", "zsh"}
STATEMENT_MARK = "__statement_"

_READS_ITSELF = re.compile(r"\$\{?(0|BASH_SOURCE)\b|\brun\.sh\b|\bLINENO\b|__file__|__doc__")
_OWN_FOLDER = re.compile(r"dirname\s+\"?\$\{?(0|BASH_SOURCE(\[0\])?)")
_TOKEN = re.compile(
    r"""\\.|\$\(\(|\$[({']|<<<|<<-?[ \t]*(?P<here>[^\s;&|<>()]+)|[^\\$<'"`#(){}\s;&|]+|.""",
    re.DOTALL,
)
_SINGLE_QUOTED = {"'": re.compile(r"[^']*'?"), "$'": re.compile(r"(\\.|[^'\\])*'?", re.DOTALL)}
_CLOSERS = {"$(": ")", "(": ")", "$((": ")", "${": "}", '"': '"', "`": "`"}
_WORD_ENDS = {" ", "\t", "\n", ";", "&", "|"}


def essence_of_input(source: str) -> str:
    """Only Jinja's comments are known to be comments, in a file of any format."""
    return "".join(text for text, _ in pieces(source))


def essence_of_script(source: str) -> str:
    """A shell or Python script loses its own comments too, unless it may read itself."""
    plain = "".join(_placeholder(text) if is_tag else text for text, is_tag in pieces(source))
    if _READS_ITSELF.search(_OWN_FOLDER.sub("", plain)):
        return plain
    first_line = plain.partition("\n")[0]
    shebang = first_line if first_line.startswith("#!") else ""
    programs = {PurePath(word).name for word in shebang[2:].split()}
    if not shebang or programs & SHELLS:
        return f"{shebang}\n{_ShellScanner(plain).without_comments()}"
    if any(program.startswith("python") for program in programs) and STATEMENT_MARK not in plain:
        return f"{shebang}\n{_python_without_comments(plain)}"
    return plain


def _placeholder(tag: str) -> str:
    """One word, so that the quotes in a tag are not taken for the script's."""
    mark = STATEMENT_MARK if tag.lstrip().startswith("{%") else "__value_"
    return f"{mark}{file_digest(tag.encode())}__"


def _python_without_comments(source: str) -> str:
    try:
        tree = ast.parse(source)
    except SyntaxError:
        return source
    for node in ast.walk(tree):
        has_docstring = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef)
        if has_docstring and ast.get_docstring(node) is not None:  # type: ignore[arg-type]
            del node.body[0]  # type: ignore[attr-defined]
    return ast.unparse(tree)


@dataclass
class _ShellScanner:
    """Follows POSIX quoting far enough to know a comment. It drops those, and blank lines, outside any quotes."""

    script: str
    position: int = 0
    kept: list[str] = field(default_factory=list)
    closers: list[str] = field(default_factory=list)  # of the quotes and brackets that are open
    here_words: list[str] = field(default_factory=list)  # that end the here-documents which start on the next line

    def without_comments(self) -> str:
        while self.position < len(self.script):
            self._step()
        self._end_line()
        return "".join(self.kept)

    def _step(self) -> None:
        match = _TOKEN.match(self.script, self.position)
        assert match
        token = match[0]
        quoted = self.closers[-1:] == ['"']
        starts_word = not self.kept or self.kept[-1] in _WORD_ENDS
        if token == "#" and starts_word and set(self.closers) <= {")"}:
            self._comment()
            return
        if match["here"] and quoted:
            token = "<<"
        self.position += len(token)
        if token == "\n" and not quoted:
            self._end_line()
            return
        self.kept.append(token)
        if [token] == self.closers[-1:]:
            self.closers.pop()
        elif token in _SINGLE_QUOTED and not quoted:
            self._keep(_SINGLE_QUOTED[token])
        elif token in _CLOSERS and not (quoted and token == "("):
            self.closers += ["))"] if token == "$((" else [_CLOSERS[token]]
        elif token == ")" and self.closers[-1:] == ["))"] and self.script.startswith(")", self.position):
            self.closers[-1] = ")"
        elif match["here"] and not quoted and "))" not in self.closers:
            self.here_words.append(re.sub(r"""['"\\]""", "", match["here"]))

    def _keep(self, pattern: re.Pattern[str]) -> None:
        match = pattern.match(self.script, self.position)
        assert match
        self.kept.append(match[0])
        self.position = match.end()

    def _comment(self) -> None:
        """One that holds a Jinja statement stays, as that may reach beyond it."""
        comment = self.script[self.position :].partition("\n")[0]
        self.position += len(comment)
        if STATEMENT_MARK in comment:
            self.kept.append(comment)

    def _end_line(self) -> None:
        if set(self.closers) <= {")"}:
            while self.kept[-1:] in ([" "], ["\t"]):
                self.kept.pop()
            if self.kept[-1:] not in ([], ["\n"]):
                self.kept.append("\n")
        else:
            self.kept.append("\n")
        for word in self.here_words:
            self._keep(re.compile(rf".*?(^\t*{re.escape(word)}$\n?|\Z)", re.DOTALL | re.MULTILINE))
            self.kept.append("\n")
        self.here_words.clear()
