import random

import pytest

from kubectl_zentune.config.knobs import check_distinct, format_knob, parse_knob
from kubectl_zentune.config.spaces import format_space, parse_space
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import FloatRange, IntRange


@pytest.mark.parametrize(
    ("text", "space"),
    [
        ("1..8", IntRange(1, 8)),
        ("-2..2", IntRange(-2, 2)),
        ("16..128:16", IntRange(16, 128, 16)),
        ("1..10:4", IntRange(1, 9, 4)),
        ("1..1000:log", IntRange(1, 1000, log=True)),
        ("0.1..0.9", FloatRange(0.1, 0.9)),
        ("0..1.0", FloatRange(0, 1)),
        ("1e-5..1e-2:log", FloatRange(1e-5, 1e-2, log=True)),
    ],
)
def test_a_range_is_whole_unless_an_end_is_not(text, space):
    assert parse_space(text) == space


@pytest.mark.parametrize(
    ("text", "texts"),
    [
        ("16..512:x2", "16 32 64 128 256 512"),
        ("3..20:x2", "3 6 12"),
        ("0.1..0.3:0.1", "0.1 0.2 0.3"),
        ("2Gi..4Gi", "2Gi 3Gi 4Gi"),
        ("512Mi..2Gi:x2", "512Mi 1Gi 2Gi"),
        ("500m..2", "500m 1 1500m 2"),
        ("bf16,fp16", "bf16 fp16"),
        ("8,1,2", "1 2 8"),
        ("1e-3,1e-4,007", "1e-4 1e-3 007"),
        ('["0,1","2,3"]', "0,1 2,3"),
        ("[true,false]", "true false"),
        ("77", "77"),
        ("../data", "../data"),
        ("shard_000..049.tar", "shard_000..049.tar"),
    ],
)
def test_choices_are_passed_on_as_typed(text, texts):
    assert parse_space(text).texts == tuple(texts.split())


@pytest.mark.parametrize(
    "text",
    ["", "8..1", "1..", "..8", "1..x", "1..8:0", "1..8:-1", "1..8:x1", "0..8:x2", "0..1.0:log", "1..8:fast",
     "a,,b", "1..4,8", "[", "[]", "[[1]]", "[null]", "1..1e999", "0.0..1:1e-9"],
)  # fmt: skip
def test_a_malformed_space_is_refused_with_a_next_step(text):
    with pytest.raises(InputError) as refusal:
        parse_space(text)
    assert refusal.value.hint


def test_any_text_is_a_space_that_reads_back_or_is_refused():
    rng, accepted = random.Random(0), 0
    pieces = ["1", "8", "0", "-", ".", "..", ":", "x2", "log", ",", "Gi", "m", "e", "a", "[", '"', "]", " "]
    for _ in range(3000):
        try:
            space = parse_space("".join(rng.choices(pieces, k=rng.randint(1, 6))))
        except InputError:
            continue
        accepted += 1
        again = parse_space(format_space(space))
        assert getattr(again, "texts", again) == getattr(space, "texts", space)
    assert accepted > 500


@pytest.mark.parametrize(
    ("kind", "text", "written"),
    [
        ("flag", "--num-workers=0..4", "--flag num-workers=0..4"),
        ("env", "CONF=a:b=c", "--env CONF=a:b=c"),
        ("switch", "compile", "--switch compile"),
        ("arg", "+data.workers=1,2", "--arg +data.workers=1,2"),
        ("field", "memory=1Gi..2Gi", "--set memory=1Gi,2Gi"),
    ],
)
def test_a_knob_is_written_back_as_an_option(kind, text, written):
    assert format_knob(parse_knob(kind, text)) == written


@pytest.mark.parametrize("second", [("env", "n-w=1,2"), ("flag", "n_w=1,2"), ("switch", "n-w")])
def test_two_knobs_with_one_name_or_place_are_refused(second):
    with pytest.raises(InputError):
        check_distinct([parse_knob("flag", "n-w=1..2"), parse_knob(*second)])
