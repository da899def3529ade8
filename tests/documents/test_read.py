import codecs
import json

import pytest
import yaml

from kubectl_zentune.documents import read
from kubectl_zentune.documents.read import MAX_MANIFEST_BYTES, decode, encode_like, line_of, read_documents
from kubectl_zentune.documents.write import dump
from kubectl_zentune.model.errors import InputError

SCALARS = {
    "on": True, "n": False, "Off": False, "oN": "oN", "~": None, "0755": 493, "0o17": 15, "0x1F": 31,
    "089": 89.0, "1_000": 1000, "1e3": 1000.0, "1.": 1.0, "12:30": "12:30", "2024-01-01": "2024-01-01",
    "=": "=", "1.2.3": "1.2.3", "'on'": "on", "!!str 1": "1", "500m": "500m",
}  # fmt: skip


def test_scalars_follow_kubectl():
    text = "".join(f"- {word}\n" for word in SCALARS)
    assert json.dumps(read_documents(text, "f")) == json.dumps([list(SCALARS.values())])


def test_kubectl_reads_scalars_and_merges_the_same(namespace, tmp_path):
    values = "".join(f"  - {word}\n" for word in SCALARS)
    text = (
        f"apiVersion: kubeflow.org/v1\nkind: PyTorchJob\nmetadata: {{name: a}}\nspec:\n  values:\n{values}"
        "  base: &base {a: 1, b: 1}\n  merged: {a: 2, <<: *base, b: 2}\n"
    )
    (file := tmp_path / "job.yaml").write_text(text)
    printed = namespace.kubectl(
        "create", "-f", str(file), "--dry-run=client", "--validate=false", "-o", "json"
    )
    assert json.loads(printed)["spec"] == read_documents(text, "f")[0]["spec"]


# Forms that ruamel.yaml, left alone, refuses or reads otherwise than kubectl.
SYNTAX = {
    "a:\tb\t# c": {"a": "b"},
    "a: b\tc\t": {"a": "b\tc"},
    "a: b\n   \tc\n\n  d": {"a": "b c\nd"},
    "a: 'b'\t": {"a": "b"},
    "a: |-\t# c\n  b": {"a": "b"},
    "a: |-\n \n   b": {"a": "\nb"},
    "a: [--url=http://h:1, b:c, d:]": {"a": ["--url=http://h:1", "b:c", "d:"]},
    'a: ["b":c]': {"a": [{"b": "c"}]},
    "a: &k b\n*k: c": {"a": "b", "b": "c"},
    'a: "it\\\'s"': {"a": "it's"},
    "a:\nb:": {"a": None, "b": None},
}


@pytest.mark.parametrize("text", SYNTAX)
def test_syntax_follows_kubectl(text):
    assert read_documents(text, "f") == [SYNTAX[text]]


def test_kubectl_reads_that_syntax_and_what_is_written_the_same(namespace, tmp_path):
    head = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "metadata": {"name": "a"}}
    texts = [dump(head) + "spec:\n  " + text.replace("\n", "\n  ") + "\n" for text in SYNTAX]
    texts.append(dump(head | {"spec": WRITTEN}))
    (file := tmp_path / "jobs.yaml").write_text("---\n".join(texts))
    printed = namespace.kubectl(
        "create", "-f", str(file), "--dry-run=client", "--validate=false", "-o", "json"
    )
    assert [job["spec"] for job in read_documents(printed, "f")] == [*SYNTAX.values(), WRITTEN]


WRITTEN = {
    "words": [*SCALARS, "", "<<", "it's: x", "\x1b[0m", "a\r\nb"],
    "scripts": ["a \n\tb\n", " a\nb", "\ta\nb", "\n\ta", "a\n\n", "\n"],
    "others": [1e-05, 0.5, 3, None, True, {}, [], [["a"]]],
}


def test_another_library_reads_what_is_written_the_same():
    assert yaml.safe_load(dump(WRITTEN)) == WRITTEN


def test_a_spec_is_written_as_people_write_it():
    env = [{"name": "A", "value": "on"}]
    text = dump({"env": env, "again": env, "run": "a \nb\n", "long": "x " * 100 + "y", "none": None})
    assert text == (
        'env:\n- name: A\n  value: "on"\nagain:\n- name: A\n  value: "on"\n'
        f"run: |\n  a \n  b\nlong: {'x ' * 100}y\nnone: null\n"
    )


def test_written_text_reads_back_as_text():
    data = {word: [word, f"{word}\n x\n"] for word in [*SCALARS, "", "<<", "a\u2028b", "é"]}
    assert read_documents(dump(data), "f") == [data]


@pytest.mark.parametrize(
    "text",
    [
        "---\n# nothing\n---\na: 1\n---\nb: 2\n...\n",
        '{"a": 1}\n{"b": 2}',
        '{\n\t"kind": "List",\n\t"items": [{"a": 1}, {"b": 2}]\n}',
        "kind: PyTorchJobList\r\nitems:\r\n- a: 1\r\n- b: 2\r\n",
    ],
)
def test_documents_json_and_lists_give_their_objects(text):
    assert read_documents(text, "f") == [{"a": 1}, {"b": 2}]


@pytest.mark.parametrize(
    ("mark", "codec"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
def test_a_file_keeps_its_encoding(mark, codec):
    data = mark + "a: é\r\n".encode(codec)
    assert decode(data, "f") == "a: é\r\n"
    assert encode_like(data, "b: 😀") == mark + "b: 😀".encode(codec)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
BAD = {
    "line 1: .*\nRemove the Markdown fence": "```yaml\na: 1\n```\n",
    "line 2: .*\n.*non-breaking": "a: 1\nb:\xa02\nc: 3\n",
    "line 2: .*\nIndent with spaces": "a:\n\tb: 1\n",
    "line 2: .*not valid YAML": 'a: 1\nb: "open\nc: 2\n',
    "line 1: .*\n.*template": "a: {{ .Values.a }}\n",
    "line 1: this is a template": "{{- $size := .Values.nodes }}\nkind: PyTorchJob\n",
    "line 1: the alias '\\*x' has no anchor": "a: *x\n",
    "line 1: the anchor 'x' contains itself": "a: &x [*x]\n",
    "line 2: this is not valid JSON": '{"a": "x"\n"b": 2}',
    "line 1: Kubernetes has no number": "a: .inf\n",
    "aliases expand past the limit of 100,000": BOMB,
    "aliases expand past the limit": f"a: &a {'x' * 2**20}\nb: [{'*a, ' * 20}]\n",
    "deeper than the limit of 100": "[" * 200 + "]" * 200,
    "nested deeper than the limit": "[" * 100_000,
    "line 2: .*no Unicode character": 'a: 1\nb: "\\U99999999"\n',
    "line 1: .*no Unicode character": 'a: "\\ud800"\n',
    "escape that is no Unicode": "a: !%25 b\n",
    "unknown YAML version": "%YAML 1.3\n---\na: 1\n",
    "line 3: .*\nIndent with spaces": "a:\n  b: c\n\td: e\n",
    "line 2: .*tab character": "a: |\n  \tb\n",
    "line 1: .*only letters": "a: &x.y 1\n",
    "larger than the limit of 3 MiB": "#" * (MAX_MANIFEST_BYTES + 1),
}


@pytest.mark.parametrize("problem", BAD)
def test_a_bad_or_oversized_file_is_refused_with_its_cause(problem):
    with pytest.raises(InputError, match=problem):
        read_documents(BAD[problem], "f")


@pytest.mark.parametrize("text", ["[1, 2, 3]", "- 1\n- 2\n- 3", "1\n---\n2\n---\n3\n---\n4"])
def test_too_many_values_are_refused(text, monkeypatch):
    monkeypatch.setattr(read, "MAX_NODES", 4)
    assert read_documents(text, "f")
    monkeypatch.setattr(read, "MAX_NODES", 3)
    with pytest.raises(InputError, match="limit of 3 keys and values"):
        read_documents(text, "f")
    assert read_documents(text, "f", max_bytes=2 * MAX_MANIFEST_BYTES)


def test_bytes_that_are_not_text_are_refused_with_their_line():
    with pytest.raises(InputError, match="line 2: this is not UTF-8"):
        decode(b"a: 1\nb: \xff\n", "f")


def test_a_path_leads_to_its_line():
    assert line_of("# c\na:\n- b: 1\n- b: 2\n  c: 3\n", ["a", 1, "c", "missing"]) == 5
