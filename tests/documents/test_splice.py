import copy
import difflib
import json
import random
import re

import pytest
import yaml

from kubectl_zentune.documents.read import read_documents
from kubectl_zentune.documents.splice.splice import splice
from kubectl_zentune.model.errors import InputError

# Each case is a file and what it must become. The edit is the difference between their data.
CASES = {
    "a number keeps its comment": ("a: 1   # one\nb: 2\n", "a: 12   # one\nb: 2\n"),
    "single quotes": ("a: 'x'\n", "a: 'it''s'\n"),
    "double quotes keep their escapes": ('a: "\\x41\\t1 \\u00e9"\n', 'a: "\\x41\\t\\"2\\" \\u00e9"\n'),
    "a double-quoted continuation": ('a: "x --n 1 \\\n  y\n\n  z 1"\n', 'a: "x --n 2 \\\n  y\n\n  z 2"\n'),
    "a plain scalar over lines": ("a: x --n 1\n  --m 2\n  --k 3\n", "a: x --n 2\n  --m 1\n  --k 3 --j 4\n"),
    "a plain scalar that comes to need quotes": ("a: x  # c\n", 'a: "x #y"  # c\n'),
    "the file's own quote sign": ("a: 'x'\nb: z\n", "a: 'x'\nb: 'on'\n"),
    "a literal block": (
        "a: | # c\n    x 1 \\\n      y\n\nb: 1\n",
        "a: | # c\n    x 2 \\\n      y z\n\nb: 1\n",
    ),
    "a new line in a literal block": ("a: |-\n  x\n\n  y\n", "a: |-\n  w\n  x\n\n  y \\\n    z\n"),
    "a folded block": ("a: >\n  x --n 1\n  --m 2\n\n  y\n", "a: >\n  x --n 2\n  --m 1\n\n  y\n"),
    "a new line in a folded block": ("a: >-\n  x\n  y\n", "a: >-\n  w\n\n  x\n  y\n"),
    "a tag and an anchor": ("a: &x !!str 1\nb: *x\n", 'a: &x !!str "2"\nb: *x\n'),
    "an empty value": ("a:  # c\nb: 1\n", "a: x  # c\nb: 1\n"),
    "text before it that is not ASCII": ("# é😀\na: 日本 1\n", "# é😀\na: 日本 2\n"),
    "an item at the end": ("a:\n- x  # c\n\n# d\nb: 1\n", "a:\n- x  # c\n- --z\n\n# d\nb: 1\n"),
    "an item at the start": ("a:\n  - x\n", "a:\n  - w\n  - x\n"),
    "an item takes its neighbour's quotes": ("a:\n  - 'x'\n", "a:\n  - 'x'\n  - '--z'\n"),
    "an item after a block scalar": ("a:\n  - |\n    x\n\nb: 1\n", "a:\n  - |\n    x\n  - z\n\nb: 1\n"),
    "an item with no last newline": ("a:\n- x", "a:\n- x\n- z"),
    "a variable with a wide dash": (
        "env:\n-   name: A\n    value: '1'\n",
        "env:\n-   name: A\n    value: '1'\n-   name: B\n    value: 'x'\n",
    ),
    "a variable among flow maps": (
        "env:\n  - {name: A, value: x}\n",
        'env:\n  - {name: A, value: x}\n  - {name: B, value: "0,1"}\n',
    ),
    "a variable before another": (
        "env:\n- name: A  # a\n  value: x\n",
        "env:\n- name: B\n  value: x\n- name: A  # a\n  value: x\n",
    ),
    "a new list with the file's indentation": (
        "c:\n    - name: p\n",
        "c:\n    - name: p\n      env:\n          - name: A\n            value: x\n",
    ),
    "a new map with the file's indentation": (
        "a:\n    b: 1\n",
        "a:\n    b: 1\n    resources:\n        limits:\n            cpu: 500m\n",
    ),
    "an empty list": ("env: []  # c\nb:\n- x\n", "env:  # c\n- name: A\nb:\n- x\n"),
    "a null list": ("env:\nb: 1\n", "env:\n  - name: A\nb: 1\n"),
    "valueFrom gives way": (
        "env:\n- valueFrom:\n    a: b\n  name: A  # c\n",
        "env:\n- name: A  # c\n  value: x\n",
    ),
    "a removed item": ("a:\n- x  # 1\n- --s\n- z  # 3\n", "a:\n- x  # 1\n- z  # 3\n"),
    "the only item removed": ("a:\n- --s\nb: 1\n", "a: []\nb: 1\n"),
    "swapped values": ("a: [--x, '1', --z, \"2\"]\n", "a: [--x, '2', --z, \"1\"]\n"),
    "one switch for another": ("a:\n- --s\n- --n  # n\n- x\n", "a:\n- --n  # n\n- x\n- --t\n"),
    "a flow list": ('a: [ "x","y" ]\n', 'a: [ "w", "x","y", "z" ]\n'),
    "a flow list loses items": ("a: [v, w, x, z]\n", "a: [w, x]\n"),
    "a flow list over lines": ("a: [\n  w,  # 1\n  x  # 2\n]\n", "a: [\n  w,  # 1\n  x,  # 2\n  z\n]\n"),
    "a trailing comma": ("a: [\n  w,\n  x,\n]\n", "a: [\n  w,\n  x,\n  z,\n]\n"),
    "a flow list over lines loses its last": ("a: [\n  w,  # 1\n  x\n]\n", "a: [\n  w  # 1\n]\n"),
    "kubectl refuses a bare ? in brackets": ("a: [x, z]\n", 'a: ["x?", z]\n'),
    "tabs after values": ("a:\t1\t# c\nb: x\t\n", "a: 2\t# c\nb: z\t\n"),
    "a flow map": ("a: {b: 1}\n", "a: {b: 1, c: {d: [x]}}\n"),
    "an alias that changes with its anchor": ("a: &x\n- v\nb: *x\n", "a: &x\n- v\n- w\nb: *x\n"),
    "an alias that must not change": ("a: &x\n- v\nb: *x  # c\n", "a: &x\n- w\nb:  # c\n- v\n"),
    "an alias that changes alone": ("a: &x 1\nb: *x\nc: *x\n", "a: &x 1\nb: 2\nc: *x\n"),
    "an alias in a list": ("a: &x {k: 1, j: 1}\nb:\n- *x\n", "a: &x {k: 1, j: 1}\nb:\n- k: 2\n  j: 1\n"),
    "a merge that follows its anchor": ("a: &x\n  k: 1\nb:\n  <<: *x\n", "a: &x\n  k: 2\nb:\n  <<: *x\n"),
    "a merged key is overridden": ("a: &x\n  k: 1\nb:\n  <<: *x\n", "a: &x\n  k: 1\nb:\n  <<: *x\n  k: 2\n"),
    "a merged key is dropped": (
        "a: &x {k: 1}\nb:\n  <<: *x\n  j: 1\n",
        "a: &x {k: 1}\nb:\n  j: 1\n",
    ),
    "an alias keeps its literal script": (
        "a: &x\n  c:\n  - |\n    run 1 \\\n      z\n\n    end\nb: *x  # c\n",
        "a: &x\n  c:\n  - |\n    run 2 \\\n      z\n\n    end\n"
        "b:  # c\n  c:\n  - |\n    run 1 \\\n      z\n\n    end\n",
    ),
    "an alias keeps its folded script's line breaks": (
        "a: &x\n  c: >-\n    run --n 1\n    --m 2\nb: *x\n",
        "a: &x\n  c: >-\n    run --n 1\n    --m 2\nb:\n  c: >-\n    run --n 3\n    --m 2 --k 4\n",
    ),
    "an alias of a script": (
        "a: &x |\n  run --n 1\nb: *x  # c\nc:\n- *x\n",
        "a: &x |\n  run --n 2\nb: |  # c\n  run --n 1\nc:\n- |\n  run --n 1\n",
    ),
    "a merged script is overridden": (
        "a: &x\n  k: |\n    run --n 1\nb:\n  <<: *x\n",
        "a: &x\n  k: |\n    run --n 1\nb:\n  <<: *x\n  k: |\n    run --n 2\n",
    ),
    "a new script": ("a:\n- x\n", "a:\n- |-\n  cd /\n  run\n- x\nb: |\n  one\n  two\n"),
    "a block would swallow a comment": ("a: 1\n    # c\n", 'a: 1\nb: "one\\ntwo\\n"\n    # c\n'),
    "a repeated key": ("a: 1\na: 2\n", "a: 1\na: 3\n"),
    "other documents": (
        "---\n# c\n---\nk: 1\n...\n---\na: 1\n---\n",
        "---\n# c\n---\nk: 1\n...\n---\na: 2\n---\n",
    ),
    "a List": ("kind: List\nitems:\n- k: 1\n- a: 1\n", "kind: List\nitems:\n- k: 1\n- a: 2\n"),
    "JSON on one line": ('{"a":["x"],"b":"\\ud83d\\ude00 1"}', '{"a":["x", "z"],"b":"\\ud83d\\ude00 2"}'),
    "JSON with tabs": (
        json.dumps({"a": [{"n": "A"}], "b": []}, indent="\t"),
        json.dumps({"a": [{"n": "A"}, {"n": "B"}], "b": ["x"], "c": {"d": 1}}, indent="\t"),
    ),
}


def edited(text, new):
    return splice(text, read_documents(text, "f")[-1], new, "f")


@pytest.mark.parametrize(
    "saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["lf", "windows"]
)
@pytest.mark.parametrize("case", CASES)
def test_only_the_changed_values_change(case, saved):
    before, after = map(saved, CASES[case])
    assert edited(before, read_documents(after, "f")[-1]) == after


@pytest.mark.parametrize(("first", "rest"), [("\r\n", "\n"), ("\n", "\r\n")])
@pytest.mark.parametrize(
    "texts", [("b:\n- 1\n", "b:\n- 1\n- 2\nc: 3\n"), ("b: [\n  1,\n]\n", "b: [\n  1,\n  2,\n]\n")]
)
def test_with_mixed_line_ends_a_new_line_ends_as_its_neighbour(texts, first, rest):
    before, after = (f"a: 0{first}" + each.replace("\n", rest) for each in texts)
    assert edited(before, read_documents(after, "f")[-1]) == after


WORDS = [
    "on", "No", "y", "0755", "1e3", "1_000", "0x1f", "~", "null", "", " x", "x ", "12:30", "2024-01-01",
    ".inf", "a: b", "a #b", "a,b", "[x]", "{x}", "*x", "&x", "!x", "- x", "-", "---", "x:", "<<", "=",
    "it's", 'a"b', "a\\b", "%x", "@x", "`x`", "|", ">", "? x", "a\nb", "a\n\n b\n", "\n", "a\tb", "\x1b",
    "\x85", "\u2028", "é😀", "a\r\nb",
]  # fmt: skip


@pytest.mark.parametrize(
    "text", ["a: x\n", "a: 'x'\n", "a: |\n  x\n", "a: >-\n  x\n", "{a: x}", '{"a": "x"}']
)
def test_a_new_string_stays_that_string(text):
    for word in WORDS:
        new = {"a": word, "b": [word]}
        result = edited(text, new)
        assert read_documents(result, "f") == [new], result
        assert yaml.safe_load(result) == new, result


def test_removing_an_anchor_that_is_in_use_is_refused_with_its_line():
    with pytest.raises(InputError, match=r"f, line \d: .*anchor is used elsewhere"):
        edited("a:\n  k: &x 1\n  j: 2\nb: *x\n", {"a": {"j": 2}, "b": 1})


def test_a_refusal_counts_the_lines_of_earlier_documents():
    with pytest.raises(InputError, match="f, line 5: "):
        edited("k: 1\n---\n# c\na:\n  k: &x 1\n  j: 2\nb: *x\n", {"a": {"j": 2}, "b": 1})


def test_a_file_without_the_job_is_refused():
    with pytest.raises(InputError, match="does not hold the job"):
        splice("a: 1\n", {"a": 2}, {"a": 3}, "f")


def random_data(rng, depth=0):
    shape = rng.choice(
        ["map"] if depth == 0 else ["text", "text", "number", "script"] + ["map", "list"] * (depth < 4)
    )
    if shape == "map":
        return {key: random_data(rng, depth + 1) for key in rng.sample("abcdef", rng.randint(not depth, 4))}
    if shape == "list":
        return [random_data(rng, depth + 1) for _ in range(rng.randint(0, 4))]
    if shape == "script":
        return "".join(
            rng.choice(["run", "--n", "1", "'q'"]) + rng.choice([" ", " ", "\n", "\n  "]) for _ in range(12)
        )
    return rng.choice(WORDS) if shape == "text" else rng.randint(0, 9)


def places(data):
    for key in list(data) if isinstance(data, dict) else range(len(data)):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from places(data[key])


def mutate(rng, data):
    holder, key = rng.choice(list(places(data)))
    action = rng.choice(["reword", "reword", "replace", "insert", "remove"])
    if action == "reword" and isinstance(holder[key], str):
        at = rng.randint(0, len(holder[key]))
        holder[key] = holder[key][:at] + rng.choice(WORDS) + holder[key][at + rng.randint(0, 3) :]
    elif action == "remove" and holder is not data:
        del holder[key]
    elif action == "insert" and isinstance(holder, list):
        holder.insert(key, random_data(rng, 3))
    else:
        holder["new" if action == "insert" else key] = random_data(rng, 3)


def random_file(rng):
    class Dumper(yaml.SafeDumper):
        pass

    def represent(dumper, text):
        style = rng.choice([None, None, "'", '"', "|", ">"]) if len(text) > 1 else None
        return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)

    Dumper.add_representer(str, represent)
    data = random_data(rng)
    if rng.random() < 0.15:
        return json.dumps(data, indent=rng.choice([None, 2, "\t"])) + "\n"
    holder, key = rng.choice(list(places(data)))
    data["z"] = holder[key]  # an alias, if that is a collection
    options = {"indent": rng.choice([2, 4]), "width": rng.choice([20, 80])}
    return yaml.dump(
        data, Dumper=Dumper, default_flow_style=rng.choice([False, False, None, True]), **options
    )


@pytest.mark.parametrize("seed", range(4))
def test_any_change_to_any_file_reads_back_and_spares_the_other_documents(seed):
    rng = random.Random(seed)
    for _ in range(100):
        text, newline = random_file(rng), rng.choice(["\n", "\r\n"])
        head, tail = ("", "") if re.match(r'{\s*"', text) else ("other: 1  # a\n---\n", "---\n# b\n")
        head, text, tail = (part.replace("\n", newline) for part in (head, text, tail))
        *others, new = read_documents(head + text + tail, "f")
        for _ in range(rng.randint(1, 3)):
            mutate(rng, new)
        try:
            result = edited(head + text + tail, new)
        except InputError as error:
            assert "anchor is used elsewhere" in error.message and "&id" in text
            continue
        assert read_documents(result, "f") == [*others, new]
        assert result.startswith(head) and result.endswith(tail)
        assert newline not in text or "\n" not in result.replace(newline, "")


@pytest.mark.parametrize("seed", range(2))
def test_one_changed_digit_changes_one_character(seed):
    rng, tried = random.Random(seed), 0
    while tried < 50:
        text = random_file(rng)
        old = read_documents(text, "f")[0]
        new = copy.deepcopy(old)
        scripts = [
            (holder, key) for holder, key in places(new) if str(holder[key]).startswith(("run", "--n"))
        ]
        scripts = [(holder, key) for holder, key in scripts if "1" in holder[key]]
        if scripts and "*id" not in text:
            tried += 1
            holder, key = rng.choice(scripts)
            holder[key] = holder[key].replace("1", "7", 1)
            result = edited(text, new)
            changes = [pair for pair in zip(text, result, strict=True) if pair[0] != pair[1]]
            assert changes == [("1", "7")], "".join(
                difflib.ndiff(text.splitlines(True), result.splitlines(True))
            )
