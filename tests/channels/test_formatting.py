"""Markdown to each platform's format. The fakes' rules decide what is acceptable."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.channels import markdown, styled
from headrace.channels.slack import formatting as slack_format
from headrace.channels.telegram import formatting as telegram_format
from headrace.events.delivery import ReplyRequested
from tests.fakes import slack, telegram


def for_telegram(text):
    return [part.markup or part.text for part in telegram_format.parts_of(ReplyRequested(text=text))]


def for_slack(text):
    return [
        part.markup or slack_format.escaped(part.text)
        for part in slack_format.parts_of(ReplyRequested(text=text))
    ]


def seen_in_telegram(text):
    parts = telegram_format.parts_of(ReplyRequested(text=text))
    for part in parts:
        assert telegram.visible_text(part.text, None).strip(), "the fallback must be acceptable too"
    seen = [
        telegram.visible_text(part.markup or part.text, "HTML" if part.markup else None) for part in parts
    ]
    assert all(message.strip() for message in seen)
    return seen


def seen_in_slack(text):
    return [slack.visible_text(message) for message in for_slack(text)]


# Each of these characters stands for the user's words. None can be part of markup, or of a language's name.
WORDS = "αβγ漢😀"
MARKUP = [
    *"*_`~[]()<>&|\\#!-+\"' \t\n",
    *(
        "**",
        "~~",
        "```",
        "\n\n",
        "\n```py\n",
        "\n```\n",
        "\n> ",
        "\n- ",
        "\n1. ",
        "\n    ",
        "\n# ",
        "\n---\n",
        "\r\n",
    ),
    *(
        "](https://example.test/?a=1&b=2)",
        "](!channel)",
        "<https://example.test>",
        "![",
        "]: /x\n",
        "&amp;",
        "&#60;",
    ),
    *("<b>", "</b>", "<!channel>", "<@U1>", "\n|a|b|\n|-|-|\n", "\n|", "|\n"),
]
fragments = st.lists(st.sampled_from([*WORDS, *WORDS, *MARKUP]), min_size=1, max_size=12).map("".join)
# The longest just overflows a message on either platform.
lengths = st.sampled_from([0, 0, 0, 0, 30, 300, 4200])
stretches = st.builds(lambda text, length: text * (1 + length // len(text)), fragments, lengths)
documents = st.lists(stretches, max_size=6).map("".join)


def words_in(text):
    return [character for character in text if character in WORDS]


@settings(max_examples=100, deadline=None)
@given(documents)
def test_any_markdown_is_accepted_by_both_platforms_with_no_text_lost(source):
    assert words_in("".join(seen_in_telegram(source))) == words_in(source)
    assert words_in("".join(seen_in_slack(source))) == words_in(source)


@settings(deadline=None)
@given(st.text())
def test_any_text_is_accepted_by_both_platforms(source):
    assert bool(seen_in_telegram(source)) == bool(seen_in_slack(source)) == bool(source.strip())


@settings(max_examples=300, deadline=None)
@given(st.from_regex(styled._UNMARKED, fullmatch=True) | fragments.map("a".__add__))
def test_skipping_the_parser_changes_nothing(source):
    assert styled.from_markdown(source) == markdown.parse(source)


def test_a_code_block_moves_whole_to_the_next_message():
    code = "\n".join(f"print({number})" for number in range(60))
    prose, block = for_telegram("word " * 780 + f"\n\n```python\n{code}\n```")

    assert prose.strip() == ("word " * 780).strip()
    assert block == f'<pre><code class="language-python">{code}</code></pre>'


def test_a_long_code_block_closes_and_reopens_between_lines():
    code = "\n".join(f"    line = {number} < 1" for number in range(600))

    assert all(re.fullmatch("<pre>[^<]*</pre>", part) for part in for_telegram(f"```\n{code}\n```"))
    assert "\n".join(seen_in_telegram(f"```\n{code}\n```")) == code
    assert all(
        part.startswith("```\n    line") and part.endswith("1\n```")
        for part in for_slack(f"```\n{code}\n```")
    )


@pytest.mark.parametrize("character", ["😀", "👩‍👩‍👧", "🇳🇴", "e\u0301"])
def test_text_without_spaces_is_split_between_characters(character):
    messages = seen_in_telegram(character * 3000)

    assert "".join(messages) == character * 3000
    assert len(messages) > 1
    assert all(message.replace(character, "") == "" for message in messages)


@pytest.mark.parametrize(
    ("source", "html"),
    [
        (
            "**From Ann <ann@example.test>**, x < y & z",
            '<b>From Ann <a href="mailto:ann@example.test">ann@example.test</a></b>, x &lt; y &amp; z',
        ),
        ("**one _two** three_", "<b>one _two</b> three_"),
        ("# Title\n\n1. a\n   - `b`\n2. ~~c~~", "<b>Title</b>\n\n1. a\n   • <code>b</code>\n2. <s>c</s>"),
        ("> a\n> > b", "<blockquote>a\n\nb</blockquote>"),
        ("*x* [Ann](tg://user?id=1)", "<i>x</i> Ann (tg://user?id=1)"),
    ],
)
def test_telegram_html(source, html):
    assert for_telegram(source) == [html]


@pytest.mark.parametrize(
    ("source", "mrkdwn"),
    [
        ("**bold** *it* ~~no~~", "*bold* _it_ ~no~"),
        ("[doc](https://example.test/?a=1&b=2)", "<https://example.test/?a=1&amp;b=2|doc>"),
        ("```\n**x** &amp;lt;\n```", "```\n**x** &amp;amp;lt;\n```"),
        ("| a | long |\n|---|---|\n| 漢 | 2 |", "```\na  | long\n-- | ----\n漢 | 2\n```"),
        ("**a\nb**\n\n> c\n> d", "*a*\n*b*\n\n> c\n> d"),
    ],
)
def test_slack_mrkdwn(source, mrkdwn):
    assert for_slack(source) == [mrkdwn]


@pytest.mark.parametrize("wrapping", ["{}", "**{}**", "`{}`", "```\n{}\n```", "[{}](https://example.test)"])
def test_model_text_pings_nobody(wrapping):
    pings = "<!channel> <!here> <!everyone> <!subteam^S1> <@U1> &lt;!here&gt; [all](!channel)"

    assert not re.search("<[!@#]", "".join(for_slack(wrapping.format(pings))))


@pytest.mark.parametrize(
    "source", ["> " * 500 + "deep", "*a " * 2000 + "deep" + " a*" * 2000, "|a|\n|-|\n|b|deep|"], ids=range(3)
)
def test_what_the_parser_would_drop_is_kept(source):
    assert "deep" in "".join(seen_in_telegram(source))
