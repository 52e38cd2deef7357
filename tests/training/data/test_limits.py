"""Input past a limit is refused at once, in little memory."""

import os
import sys

import pytest

from chiedge_training.data import documents
from tests.training.data.capped import huge_png, refusals
from tests.training.data.sets import assert_clean, put, put_set


def yaml_bomb(repeat):
    levels = [f"l{n}: &l{n} {repeat(f'*l{n - 1}')}" for n in range(1, 30)]
    return "\n".join(["l0: &l0 {a: b}", *levels, "names: [*l29]"])


def entity_bomb():
    entities = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 9}">' for n in range(1, 30))
    return f'<!DOCTYPE a [<!ENTITY e0 "x">{entities}]><annotation>&e29;</annotation>'


@pytest.mark.skipif(sys.platform != "linux", reason="the caps need Linux")
def test_hostile_files_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    secret = put(tmp_path / "secret", "secret")
    outside = f'<!DOCTYPE a [<!ENTITY e SYSTEM "{secret.as_uri()}">]><annotation>&e;</annotation>'
    cases = [
        ("a.jpg", huge_png(12_000), "over the limit of 134 megapixels"),
        ("a.jpg", huge_png(16_000), "over the limit of 134 megapixels"),
        ("a.xml", entity_bomb(), "entity declarations are not allowed"),
        ("a.xml", outside, "entity declarations are not allowed"),
        ("a.xml", "<a>" * 5_000_000, "nested too deeply"),
        ("x.json", "[" * 5_000_000, "nested too deeply"),
        ("data.yaml", "names: " + "[" * 500_000, "nested too deeply"),
        ("data.yaml", yaml_bomb(lambda alias: f"[{alias}, {alias}]"), "must be plain text"),
        ("data.yaml", yaml_bomb(lambda alias: f"{{<<: [{alias}, {alias}]}}"), "must be plain text"),
        ("a.xml", documents.MAX_XML_MIB, "over the limit of 64 MiB"),
        ("a.txt", documents.MAX_TEXT_MIB, "over the limit of 64 MiB"),
        ("x.json", documents.MAX_JSON_MIB, "over the limit of 1024 MiB"),
        ("data.yaml", documents.MAX_YAML_MIB, "over the limit of 1 MiB"),
    ]
    files = []
    for number, (name, data, _) in enumerate(cases):
        files.append(put_set(tmp_path / str(number), "yolo") / name)
        if isinstance(data, int):
            os.truncate(put(files[-1], b""), (data << 20) + 1)
        else:
            put(files[-1], data)
    imports = "from chiedge_training.data import load_dataset as read"
    messages = refusals(imports, [file.parent for file in files])
    for file, message, (_, _, cause) in zip(files, messages, cases, strict=True):
        assert message.startswith(f"{file}: ")
        assert cause in message


def test_yaml_tags_build_nothing(tmp_path):
    made = tmp_path / "made"
    text = f"names: [cat, dog]\ndownload: !!python/object/apply:os.mkdir ['{made}']\n"
    put(put_set(tmp_path, "yolo") / "data.yaml", text)
    assert_clean(tmp_path)
    assert not made.exists()


def test_a_pipe_among_the_files_is_not_waited_for(tmp_path):
    os.mkfifo(put_set(tmp_path, "voc") / "c.xml")
    assert_clean(tmp_path)
