"""The bytes of users' files, as they are saved, give the text that was typed."""

import pytest

from hero_flwr.config.reading import read
from hero_flwr.datasets.io.text_files import read_text
from hero_flwr.decoding import decode
from hero_flwr.errors import InputError

WESTERN = ["café", "Müller", "AÇÃO", "€5", "“good”", "µg/m³", "°C", "œuf", "l’été", "É"]
OTHER_SCRIPTS = ["опухоль", "股市", "Łódź", "😀"]


def short_files(word):
    return [f"BMI,label\n1,{word}\n", f"name: {word}", f"id;y\r\n1;{word}\r\n2;{word}\r\n"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_short_files_keep_their_letters(encoding):
    for word in WESTERN + (OTHER_SCRIPTS if encoding != "cp1252" else []):
        for text in short_files(word):
            assert decode(text.encode(encoding))[0] == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_is_at_the_end_of_a_long_file(encoding):
    text = "1,2.5,plain\n" * 200_000 + "2,3,café\n"
    assert decode(text.encode(encoding)) == (text, encoding)


@pytest.mark.parametrize("text", ["", "1", "a,y\n1,x\n\x1a", "ARROW1,y\n1,é\n", "# coding: cp1252\nname: é\n"])
def test_utf_8_that_looks_like_something_else(text):
    assert decode(text.encode())[0] == text


def test_a_data_file_gets_a_note_only_if_it_is_not_utf_8(tmp_path):
    file, notes = tmp_path / "a.csv", []
    file.write_bytes(b"1,x\r\n" * 100 + b"\x1a")
    assert (read_text(file, notes), notes) == ("1,x\n" * 100, [])
    file.write_bytes(b"a,y\n1,caf\xe9\n")
    assert read_text(file, notes) == "a,y\n1,café\n"
    assert notes == ["a.csv is not UTF-8 and was read as Western European text (cp1252)."]


@pytest.mark.parametrize(
    "cell", ["опухоль".encode("cp1251"), "股市新闻".encode("gbk"), "がん".encode("shift_jis"), b"caf\xc3\xa9 caf\xe9"]
)
def test_a_data_file_in_another_code_page_is_refused(tmp_path, cell):
    (tmp_path / "a.csv").write_bytes(b"a,y\n1," + cell + b"\n")
    with pytest.raises(InputError, match=r"line 2.*Save it as UTF-8"):
        read_text(tmp_path / "a.csv", [])


def test_a_comment_of_a_config_may_be_in_any_code_page(tmp_path):
    (tmp_path / "c.yaml").write_bytes("# 乱数の種。\nseed: 3\n".encode("shift_jis"))
    assert read(tmp_path / "c.yaml")["seed"] == 3
