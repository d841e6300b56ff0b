"""Style text from exports of posts."""

import csv
import gzip
import io
import json
import unicodedata
from itertools import pairwise

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from stylecap import UserError
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.skipped import SkipCounts
from stylecap.data.readers.style_text import READERS_BY_SUFFIX, read_style_sentences

POSTS = ["We walked the dog, and then it rained.", "The café was worth the climb."]
BIOGRAPHY = "Ann is a writer who lives by the sea with three dogs, two cats and a very old parrot."
WORDS = ["heron", "bridge,", "walks;", '"over"', "the", "a|b", "river", "café", "1 < 2"]
post_texts = st.lists(st.sampled_from(WORDS), min_size=1, max_size=9).map(
    lambda words: f"The {' '.join(words)} today."
)


def write_and_read(path, text, **options):
    content, skipped = text.encode(), SkipCounts()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return read_style_sentences(path, "en", ReadOptions(**options), skipped), skipped


def format_table(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def garble_text(text):
    return text.encode().decode("latin-1")


@given(
    st.lists(post_texts, min_size=1, max_size=8),
    st.permutations(["id", "author", "phone", "bio", "TEXT"]),
    st.sampled_from(["text", "Message", "review_text"]),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["posts.csv", "posts.csv.gz", "posts.txt", "posts.gz"]),
)
def test_named_column_is_read_from_any_table(
    tmp_path_factory, posts, columns, text_column, delimiter, quoting, name
):
    metadata = {"id": 7, "author": "Ann van der Berg", "phone": "415 555 0100", "bio": BIOGRAPHY}
    header = [text_column if column == "TEXT" else column for column in columns]
    rows = [[metadata.get(column, post) for column in columns] for post in posts]
    text = format_table([header, *rows], delimiter=delimiter, quoting=quoting)
    assert write_and_read(tmp_path_factory.mktemp("table") / name, text) == (posts, {})


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(["text", *POSTS]),
        format_table([("Content", "likes"), *((f"<p>{post}</p>", 3) for post in POSTS)]),
        format_table([(1, "Ann Berg", post) for post in POSTS]),
        format_table([("Nr", "Beitrag"), *((1, post) for post in POSTS)]),
        format_table([("post", "story"), *((1, post) for post in POSTS)]),
    ],
)
def test_text_column_is_found(tmp_path, text):
    assert write_and_read(tmp_path / "posts.csv", text)[0] == POSTS


@pytest.mark.parametrize("name", ["posts.csv", "posts.json"])
def test_text_column_option_selects_the_column(tmp_path, name):
    records = [{"text": BIOGRAPHY, "Draft": post} for post in POSTS]
    text = format_table([records[0], *(record.values() for record in records)])
    text = json.dumps(records) if name == "posts.json" else text
    for column in ("draft", "2"):
        assert write_and_read(tmp_path / name, text, text_column=column) == (POSTS, {})
    with pytest.raises(UserError, match="no column 'story'"):
        write_and_read(tmp_path / name, text, text_column="story")


@pytest.mark.parametrize(
    "rows",
    [
        [("id", "author", "phone"), (1, "Ann van der Berg", "415 555 0100")],
        [("id", "first", "second"), (1, *POSTS)],
    ],
)
def test_missing_or_ambiguous_text_column_is_an_error(tmp_path, rows):
    with pytest.raises(UserError, match=r"posts\.csv.*`text_column`"):
        write_and_read(tmp_path / "posts.csv", format_table(rows))


def test_each_skipped_post_is_counted(tmp_path):
    posts = ["Ten Dogs Who Love Rain", "", "🐕", "Now 20% off!", "RT @bob: It is", "word " * 300]
    sentences, skipped = write_and_read(tmp_path / "posts.json", json.dumps(posts))
    assert sentences == ["Ten Dogs Who Love Rain."]
    assert list(skipped.values()) == [1] * 5


@pytest.mark.parametrize(
    "build_record",
    [
        lambda text: {"timestamp": 1, "data": [{"post": text}, {}], "title": BIOGRAPHY},
        lambda text: {
            "timestamp": 1,
            "attachments": [{"data": [{"media": {"title": "Uploads", "description": text}}]}],
            "title": BIOGRAPHY,
        },
        lambda text: {"media": [{"uri": "a.jpg", "title": text}]},
        lambda text: {"media": [{"uri": "a.jpg", "title": ""}] * 2, "title": text},
        lambda text: {"sender_name": "Ann van der Berg", "content": text},
        lambda text: {"content": {"rendered": f"<p>{text}</p>"}, "excerpt": {"rendered": "We"}},
        lambda text: {"post": {"author": {"description": BIOGRAPHY}, "record": {"text": text}}},
        lambda text: {"edges": [{"node": {"text": text}}], "user": {"description": BIOGRAPHY}},
        lambda text: {"body": text, "comments": [{"body": BIOGRAPHY}]},
        lambda text: {"name": "A chat with Ann", "messages": [{"text": text}]},
    ],
)
@pytest.mark.parametrize("name", ["posts.json", "posts.jsonl.gz"])
def test_nested_posts_are_found_and_repaired(tmp_path, build_record, name):
    records = [build_record(garble_text(post)) for post in POSTS]
    text = "\n".join(map(json.dumps, records))
    text = json.dumps({"export": {"items": records}}) if name == "posts.json" else text
    assert write_and_read(tmp_path / name, text) == (POSTS, {})


@pytest.mark.parametrize(
    "document",
    [
        {"bio": [BIOGRAPHY] * 2, "text": POSTS},
        {"bio": {"0": BIOGRAPHY, "1": BIOGRAPHY}, "text": dict(enumerate(POSTS))},
        {f"post-{index}": {"bio": BIOGRAPHY, "text": post} for index, post in enumerate(POSTS)},
        {"bio": BIOGRAPHY, "text": [POSTS[0], " The café ", {"text": "was worth the climb."}]},
    ],
)
def test_json_object_layouts_give_the_named_column(tmp_path, document):
    assert write_and_read(tmp_path / "posts.json", json.dumps(document)) == (POSTS, {})


def test_prose_with_a_column_name_is_not_a_table(tmp_path):
    sentences = ["Calm, content, he slept.", *POSTS]
    assert write_and_read(tmp_path / "a.txt", "\n\n".join(sentences)) == (sentences, {})


@pytest.mark.parametrize(
    "text",
    [
        unicodedata.normalize("NFD", garble_text(POSTS[1])),
        f"{POSTS[1]} 👨\u200d👩\u200d👧",
        f"\x1b[32m{POSTS[1]}\x1b[0m",
    ],
)
def test_decomposed_mojibake_emoji_sequences_and_color_codes_are_removed(tmp_path, text):
    assert write_and_read(tmp_path / "posts.json", json.dumps([text])) == ([POSTS[1]], {})


def test_generated_facebook_title_is_not_a_post(tmp_path):
    records = [{"timestamp": 1, "data": [{}], "title": "Ann Berg shared a link with friends."}]
    result = write_and_read(tmp_path / "posts.json", json.dumps(records))
    assert result == ([], {"record without text": 1})


@given(post_texts, st.lists(st.integers(0, 30), max_size=4), st.integers(0, 4))
def test_formatted_pieces_are_joined(tmp_path_factory, post, offsets, format_index):
    bounds = [0, *sorted(offsets), None]
    pieces = [post[start:end] for start, end in pairwise(bounds)]
    nodes = [{"type": "bold", "text": piece} for piece in pieces]
    record = [
        {"text": [pieces[0], *nodes[1:]], "text_entities": nodes},
        {"message": {"runs": nodes}},
        {"content": {"ops": [{"insert": piece} for piece in pieces]}},
        {"body": {"type": "doc", "content": [{"type": "paragraph", "content": nodes}]}},
        {"content": [{"plain_text": piece, "text": {"content": piece}} for piece in pieces]},
    ][format_index]
    messages = [{next(iter(record)): POSTS[0]}, record, {"action": "pin_message"}]
    text = json.dumps({"about": BIOGRAPHY * 5, "chats": {"list": [{"messages": messages}]}})
    result = write_and_read(tmp_path_factory.mktemp("chat") / "result.json", text)
    assert result == ([POSTS[0], post], {"record without text": 1})


@pytest.mark.parametrize("prefix", ["window.YTD.tweets.part0 = ", ""])
def test_twitter_archive_gives_complete_authored_tweets(tmp_path, prefix):
    tweets = [
        {"full_text": f"@bob {POSTS[0]} 🐕 https://t.co/x #dog"},
        {"text": "The café was…", "truncated": True, "extended_tweet": {"full_text": POSTS[1]}},
        {"full_text": "Fish &amp; chips.", "quoted_status": {"full_text": BIOGRAPHY}},
        {"full_text": f"RT @bob: {BIOGRAPHY}"},
        {"text": "A long story that… https://t.co/x", "truncated": True},
    ]
    text = prefix + json.dumps([{"tweet": {"id_str": "1", **tweet}} for tweet in tweets])
    sentences, skipped = write_and_read(tmp_path / f"tweets.{'js' if prefix else 'json'}", text)
    assert sentences == [*POSTS, "Fish & chips."]
    assert (skipped["retweet"], skipped["truncated tweet"]) == (1, 1)


def test_twitter_archive_directory_skips_likes_and_messages(tmp_path):
    sections = {
        "like": {"like": {"fullText": BIOGRAPHY}},
        "direct_messages": {"messages": [{"text": BIOGRAPHY}]},
        "note_tweet": {"noteTweet": {"core": {"text": POSTS[0]}}},
        "tweets": {"tweet": {"full_text": POSTS[1]}},
    }
    for name, record in sections.items():
        (tmp_path / f"{name}.js").write_text(f"window.YTD.{name}.part0 = {json.dumps([record])}")
    assert read_style_sentences(tmp_path, "en", ReadOptions(), skipped := SkipCounts()) == POSTS
    assert skipped == {"file without style text": 2}


def test_parquet_export_is_read(tmp_path):
    parquet.write_table(pa.table({"id": [1, 2], "body": POSTS}), path := tmp_path / "a.parquet")
    assert read_style_sentences(path, "en", ReadOptions(), SkipCounts()) == POSTS


json_values = st.recursive(
    st.none() | st.integers() | st.text(max_size=5) | st.sampled_from([*POSTS, "<p>", "\ud83d"]),
    lambda values: (
        st.lists(values, max_size=3)
        | st.dictionaries(
            st.sampled_from(["text", "tweet", "id_str", "data", "messages", "noteTweet", "x"]),
            values,
            max_size=3,
        )
    ),
)


@given(
    json_values.map(json.dumps) | st.text('ab#0\t\n,;"{}[]:<p>-'),
    st.sampled_from(sorted(READERS_BY_SUFFIX)),
)
def test_any_file_is_read_or_rejected_by_name(tmp_path_factory, text, suffix):
    path = tmp_path_factory.mktemp("any") / f"any{suffix}"
    try:
        is_valid = all(map(str.strip, write_and_read(path, text)[0]))
    except UserError as error:
        is_valid = str(path) in str(error)
    assert is_valid
