"""A winner's changes, written into Python source."""

import pytest

from kubectl_zentune.documents.python_source import Unsafe
from kubectl_zentune.model.profile import Call
from kubectl_zentune.probe.protocol import digest_of
from kubectl_zentune.results.code_changes import CodeChange, changed_source
from kubectl_zentune.results.user_files import UserFile

FUSED, WORKERS = "AdamW.fused", "DataLoader.num_workers"


def changed(text, line, values, measured=None):
    changes = []
    for name, value in values.items():
        call, _, argument = name.partition(".")
        digest = digest_of((measured or text).encode())
        place = Call(call, "/t.py", line, {"class": "AdamW", "model": "net"}, True, digest=digest)
        changes.append(CodeChange(place, argument or call, value, not argument))
    return changed_source(text, changes)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("before", "line", "values", "after"),
    [
        ("o = AdamW(p)  # é\n", 1, {FUSED: True}, "o = AdamW(p, fused=True)  # é\n"),
        ("é = '学'; o = AdamW(p, fused = x)", 1, {FUSED: True}, "é = '学'; o = AdamW(p, fused = True)"),
        ("AdamW(\n\tp,  # a, b\n)\n", 1, {FUSED: True}, "AdamW(\n\tp,  # a, b\n\tfused=True,\n)\n"),
        ("AdamW(\n  p  # a, b\n)\n", 1, {FUSED: True}, "AdamW(\n  p,  # a, b\n  fused=True\n)\n"),
        ("AdamW(p,\n      lr=1)\n", 1, {FUSED: True}, "AdamW(p,\n      lr=1, fused=True)\n"),
        ("AdamW(p, lr=(1))", 1, {FUSED: True}, "AdamW(p, lr=(1), fused=True)"),
        ("AdamW((p),)", 1, {FUSED: True}, "AdamW((p), fused=True,)"),
        ("AdamW(p, **more)", 1, {FUSED: True}, 'AdamW(p, **{**more, "fused": True})'),
        (
            "\f\nfrom o import AdamW as A\nA(p)",
            3,
            {FUSED: True},
            "\f\nfrom o import AdamW as A\nA(p, fused=True)",
        ),
        ("DataLoader(d, 4, 0, None, None, 0)", 1, {WORKERS: 2}, "DataLoader(d, 4, 0, None, None, 2)"),
        ("N = 0\nDataLoader(d, num_workers=N)", 2, {WORKERS: 2}, "N = 2\nDataLoader(d, num_workers=N)"),
        ("N = 0\nDataLoader(N, num_workers=N)", 2, {WORKERS: 2}, "N = 0\nDataLoader(N, num_workers=2)"),
        (
            "DataLoader(d, num_workers=8, prefetch_factor=4)",
            1,
            {WORKERS: 0},
            "DataLoader(d, num_workers=0, prefetch_factor=None)",
        ),
        (
            "SFTConfig('out')",
            1,
            {"TrainingArguments.optim": "sgd", "TrainingArguments.tf32": True},
            "SFTConfig('out', optim='sgd', tf32=True)",
        ),
        (
            "for b in d:\n\tf()\n\tgc.collect()\n\tg()\n",
            3,
            {"gc_collect": False},
            "for b in d:\n\tf()\n\tg()\n",
        ),
        ("if a:\n  gc.collect()  # why\n", 2, {"gc_collect": False}, "if a:\n  pass  # why\n"),
        ("f()\ngc.collect()  # why\n", 2, {"gc_collect": False}, "f()\n# why\n"),
        ("if a: gc.collect(); f()\n", 1, {"gc_collect": False}, "if a: f()\n"),
        ("f(); gc.collect(); g()\n", 1, {"gc_collect": False}, "f(); g()\n"),
        ("if a: gc.collect(); c.empty_cache()", 1, {"gc_collect": False, "empty_cache": False}, "if a: pass"),
        ("f()\ngc.collect(); c.empty_cache()\n", 2, {"gc_collect": False, "empty_cache": False}, "f()\n"),
        ("gc.collect(); c.empty_cache(); f()", 1, {"gc_collect": False, "empty_cache": False}, "f()"),
        ("a.set_detect_anomaly(True)", 1, {"detect_anomaly": False}, "a.set_detect_anomaly(False)"),
        (
            "with a.detect_anomaly(): f()",
            1,
            {"detect_anomaly": False},
            "with a.set_detect_anomaly(False): f()",
        ),
        (
            "t = T(detect_anomaly=1)\nt.fit()",
            2,
            {"detect_anomaly": False},
            "t = T(detect_anomaly=False)\nt.fit()",
        ),
        (
            "def f(net):\n\treturn AdamW(p)\n",
            2,
            {"compile": True, FUSED: True},
            "def f(net):\n\tnet.compile()\n\treturn AdamW(p, fused=True)\n",
        ),
        ("net = N(); o = AdamW(p)", 1, {"compile": True}, "net = N(); net.compile(); o = AdamW(p)"),
        (
            "cudnn.benchmark = False\no = AdamW(p)\n",
            2,
            {"cudnn_benchmark": True},
            "cudnn.benchmark = True\no = AdamW(p)\n",
        ),
        (
            "import torch\nif seed: cudnn.benchmark = False\no = AdamW(p)\n",
            3,
            {"cudnn_benchmark": True},
            "import torch\nif seed: cudnn.benchmark = False\n"
            "torch.backends.cudnn.benchmark = True\no = AdamW(p)\n",
        ),
    ],
)
def test_nothing_changes_but_the_setting(before, line, values, after, ending):
    assert changed(before.replace("\n", ending), line, values, before) == after.replace("\n", ending)


@pytest.mark.parametrize(
    ("text", "values", "words"),
    [
        ("AdamW(*given)", {FUSED: True}, "unpacks"),
        ("AdamW(p for p in q)", {FUSED: True}, "generator"),
        ("AdamW(p), AdamW(q)", {FUSED: True}, "more than one"),
        ("make_optimizer(p)", {FUSED: True}, "no call of AdamW"),
        ("AdamW(p, fused=(x := 0))", {FUSED: True}, "sets a variable"),
        ("DataLoader(d, num_workers=2, **more)", {WORKERS: 0}, "need workers"),
        ("freed = gc.collect()", {"gc_collect": False}, "result is used"),
        ("AdamW(p", {FUSED: True}, "cannot parse"),
    ],
)
def test_a_call_that_cannot_be_changed_safely_is_refused(text, values, words):
    with pytest.raises(Unsafe, match=words):
        changed(text, 1, values)


def test_another_file_is_refused_unless_it_has_the_changes_already():
    measured, values = "o = AdamW(p)\n", {FUSED: True, "compile": True}
    exported = changed(measured, 1, values)
    assert changed(exported, 1, values, measured) == exported
    with pytest.raises(Unsafe, match="not the file that the study measured"):
        changed("o = AdamW(q)\n", 1, values, measured)


@pytest.mark.parametrize(
    ("codec", "word"),
    [("utf-8-sig", "学"), ("cp932", "学習"), ("gbk", "学习"), ("cp1251", "шаг"), ("latin-1", "é")],
)
def test_a_script_is_written_back_in_the_encoding_that_it_names(codec, word):
    text = f"# coding: {codec.removesuffix('-sig')}\r\nif 1:\r\n\tn = '{word}'; o = AdamW(p)  # {word}\r\n"
    file = UserFile.parse(text.encode(codec), "t.py")
    call = Call("AdamW", "/t.py", 3, {}, True, digest=digest_of(file.data))
    edited = file.with_text(changed_source(file.text, [CodeChange(call, "fused", True)]))
    assert edited.data == text.replace("(p)", "(p, fused=True)").encode(codec)


@pytest.mark.parametrize(("first", "rest"), [("\r\n", "\n"), ("\n", "\r\n")])
def test_with_mixed_line_ends_a_new_line_ends_as_its_neighbour(first, rest):
    before, after = "o = AdamW(\n  p,\n)\n", "net.compile()\no = AdamW(\n  p,\n  fused=True,\n)\n"
    before, after = (f"net = N(){first}" + each.replace("\n", rest) for each in (before, after))
    assert changed(before, 2, {FUSED: True, "compile": True}) == after


def test_a_script_in_a_config_map_keeps_its_byte_order_mark():
    assert changed("\ufeffo = AdamW(p)\n", 1, {FUSED: True}) == "\ufeffo = AdamW(p, fused=True)\n"
