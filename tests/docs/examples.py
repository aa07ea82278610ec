"""The fenced examples of every Markdown page. Words after a block's language say how it is tested.

```sh run                          runs, with the page's others in order, against a real `up`
```sh                              only parses, and its `headrace` commands must be real ones
```toml file=headrace.toml env=A   is also saved where `up` starts, with the secret A set
```python fragment                 only compiles
<!-- run: COMMAND -->              an unseen step, for what the reader would have done already
"""

import re
from dataclasses import dataclass

from markdown_it import MarkdownIt

from tests.support.programs import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]


@dataclass(frozen=True)
class Example:
    page: str
    line: int
    language: str
    marks: dict[str, str]
    code: str

    def __str__(self):
        return f"{self.page}:{self.line}"


def _examples_in(file):
    page = str(file.relative_to(ROOT))
    for token in MarkdownIt().parse(file.read_text()):
        if token.type == "fence":
            language, *words = token.info.split() or [""]
            marks = dict(word.partition("=")[::2] for word in words)
            assert marks.keys() <= {"run", "file", "env", "fragment"}, f"{page}: {token.info}"
            yield Example(page, token.map[0] + 1, language, marks, token.content)
        elif token.type == "html_block" and (step := re.match(r"<!-- run:(.*)-->", token.content, re.S)):
            yield Example(page, token.map[0] + 1, "sh", {"run": ""}, step[1].strip())


EXAMPLES = [example for file in PAGES for example in _examples_in(file)]


def written_in(*languages):
    return [example for example in EXAMPLES if example.language in languages]
