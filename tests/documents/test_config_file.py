import pytest
import yaml

from kubectl_zentune.documents.config_file import read_config, typed_value, with_value
from kubectl_zentune.model.errors import InputError

RECIPES = {
    "a.yaml": "# a\ndata:\n    workers: @   # few\n    root: '/data'\nlr: 1e-5\nclip: .inf\nn: 8\non: y\n",
    "a.json": '{\n\t"lr": 1e-5,\n\t"data": {"root": "/d\\u00e9", "workers" : @}\n}',
    "a.toml": "# a\nlr = 1e-5\n\n[data]  # input\nworkers   = @  # few\nroot = '/data'\n[[runs]]\nn = 8\n",
    "b.toml": "data.root = 'x'\ndata.workers = @\n",
    "c.toml": "data = { root = 'x', workers = @ }",
}
SAVED = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "mark": lambda text: "\ufeff" + text,
}


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("name", RECIPES)
def test_only_the_value_changes(name, saved):
    text = saved(RECIPES[name])
    assert with_value(text.replace("@", "0"), name, "data.workers", 12) == text.replace("@", "12")


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.parametrize("key", ["data.pin", "compile.enable", "top"])
def test_a_new_key_only_adds_text(name, saved, key):
    text = saved(RECIPES[name].replace("@", "0"))
    edited = with_value(text, name, key, value=True)
    value = read_config(edited, name)
    for part in key.split("."):
        value = value[part]
    assert value is True
    remaining = iter(edited)
    assert all(character in remaining for character in text)
    assert "\r" not in text or edited.count("\n") == edited.count("\r\n")


def test_a_recipe_is_not_read_as_a_manifest():
    text = RECIPES["a.yaml"].replace("@", "0")
    assert {key: read_config(text, "a.yaml")[key] for key in ("n", "on")} == {"n": 8, "on": "y"}
    assert with_value(text, "a.yaml", "n", 4) == text.replace("n: 8", "n: 4")


@pytest.mark.parametrize(
    ("text", "key", "edited"),
    [
        ("a: &x 1\nb: *x\n", "b", "a: &x 1\nb: 2\n"),
        ("a: &x 1\nb: *x\n", "a", "a: &x 2\nb: 1\n"),
        ("a: &x {w: 1}\nb:\n  <<: *x\n", "b.w", "a: &x {w: 1}\nb:\n  <<: *x\n  w: 2\n"),
        ("a.b: 1\nc:\n- w: 1\n", "a.b", "a.b: 2\nc:\n- w: 1\n"),
        ("a.b: 1\nc:\n- w: 1\n", "c.0.w", "a.b: 1\nc:\n- w: 2\n"),
        ("a:\nb: !ref <a>\n", "a", "a: 2\nb: !ref <a>\n"),
        ("# nothing yet\n", "a", "# nothing yet\na: 2\n"),
    ],
)
def test_one_key_changes_however_it_is_written(text, key, edited):
    assert with_value(text, "a.yaml", key, 2) == edited


@pytest.mark.parametrize(
    ("text", "present", "written"),
    [
        ("4", "auto", "4"),
        ("False", True, "false"),
        ("no", "steps", '"no"'),
        ("1e-5", 0.1, "1.0e-05"),  # PyYAML takes 1e-05 for text
        ("4", "2", '"4"'),
        ("null", 1, "null"),
    ],
)
def test_a_value_gets_the_type_that_the_program_expects(text, present, written):
    assert with_value("a: 0\n", "a.yaml", "a", typed_value(text, present)) == f"a: {written}\n"


@pytest.mark.parametrize(
    ("name", "text", "key", "value", "message"),
    [
        ("a.yaml", "a: 1\n\tb: 2", "a", 2, "a.yaml, line 2"),
        ("a.json", '{"a": 1 "b": 2}', "a", 2, "a.json, line 1"),
        ("a.toml", "a = 1\nb = ", "a", 2, "a.toml is not valid TOML"),
        ("a.toml", "a = " + "[" * 5000 + "]" * 5000, "a", 2, "nested deeper"),
        ("a.yaml", "- 1", "a", 2, "not one mapping"),
        ("a.yaml", "a: 1", "a.b", 2, "a holds no keys"),
        ("a.toml", "a = 1", "a", None, "cannot be given a = null"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_done_is_refused_by_name(name, text, key, value, message):
    with pytest.raises(InputError, match=message):
        with_value(text, name, key, value)


LONG = "".join(f"key_{number}:\n  size: {number}  # kept\n" for number in range(600))


@pytest.mark.parametrize("head", ["", "base: &base {size: 1}\n", 'note: "two\nkey_x: lines"\n'])
def test_a_long_file_is_read_and_edited_as_a_short_one_is(head):
    text = head + LONG + ("copy: *base\n" if "&" in head else "")
    assert read_config(text, "a.yaml") == yaml.safe_load(text)
    assert with_value(text, "a.yaml", "key_300.size", 7) == text.replace("size: 300 ", "size: 7 ")
    assert with_value(text, "a.yaml", "new", 1) == f"{text}new: 1\n"


def test_an_error_in_a_long_file_names_its_line():
    with pytest.raises(InputError, match="line 1201"):
        read_config(LONG + "\tbad: 1\n" + LONG.replace("key", "other"), "a.yaml")
