"""Every Python block in the README and the docs runs, a page's blocks in one namespace.

A comment after a `print` is what it prints, with ... for any text, unless it is a sentence.
"""

import ast
import io
import re
import sys
import tokenize
from collections import defaultdict
from doctest import ELLIPSIS, NORMALIZE_WHITESPACE, OutputChecker
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.M | re.S)
SENTENCE = re.compile(r"[A-Z].*[^.]\.")
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text(encoding="utf-8"))
]


def claims(code):
    """For each `print` whose comment gives its output, its lines and that output."""
    tokens = tokenize.generate_tokens(io.StringIO(code).readline)
    comments = {t.start[0]: t.string[1:].strip() for t in tokens if t.type == tokenize.COMMENT}
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "print":
            comment = comments.get(node.end_lineno)
            if comment and not SENTENCE.fullmatch(comment):
                yield range(node.lineno, node.end_lineno + 1), comment


def wrong_claims(text, name):
    """Runs a page, and lists the line, the comment and the output where those two differ."""
    printed, wrong = defaultdict(io.StringIO), []

    def record(*values, **options):
        print(*values, **options, file=printed[sys._getframe(1).f_lineno])

    namespace = {"__name__": "__main__", "print": record}
    for block in BLOCK.finditer(text):
        code = "\n" * text.count("\n", 0, block.start(1)) + block[1]  # It keeps the page's lines.
        exec(compile(code, name, "exec"), namespace)
        for lines, comment in claims(code):
            output = "".join(printed[line].getvalue() for line in lines).strip()
            if not OutputChecker().check_output(comment, output, ELLIPSIS | NORMALIZE_WHITESPACE):
                wrong.append((lines[-1], comment, output))
    return wrong


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_print_what_their_comments_say(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    assert wrong_claims(page.read_text(encoding="utf-8"), str(page)) == []


def test_a_wrong_comment_is_found():
    code = "print(1 / 3)  # 0.33...\nprint(2)  # A number.\nprint(12)  # 2\nif 0: print(4)  # 4\n"
    assert wrong_claims(f"```python\n{code}```", "page") == [(4, "2", "12"), (5, "4", "")]
