"""Documents and files in the encodings that people save them in."""

import base64
import subprocess
import sys

import pytest

from agentkernel_protocol.payloads.runs import Send
from agentkernel_server.errors import KernelError
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.request import media
from agentkernel_server.runtime.sessions.attachments import user_content
from tests.providers.sessions import encoded

SAMPLES = {
    "gbk": ["你好", "测试文件", "姓名,年龄\n张三,25\n", "会议定于明天下午三点在二楼会议室举行。"],
    "shift_jis": ["日本語", "テスト", "名前,年齢\n田中,25\n", "会議は明日の午後三時に行われます。"],
    "cp1252": ["Thé.", "café,2 €", "name,city\nJosé,São Paulo\nZoë,Köln\n", "naïve “quotes”", "It’s fine.", "20 °C"],
    "cp1251": ["Привет, это короткий документ."],
    "big5": ["訂單已出貨"],
    "euc_kr": ["주문이 배송되었습니다."],
    "utf-8": ["é", "日本語", "Ã©Ã¨ ÿþ ¤¤¤ ¦¦", "+/v8 abc", "# coding: latin-1\né"],
    "utf-8-sig": ["café"],
    "utf-16": ["a", "日本語", "§¶†‡•…‰"],
}
TEXTS = [(encoding, text) for encoding, texts in SAMPLES.items() for text in texts]
RUSSIAN = "Привет, это короткий документ."


def accept(data, media_type="text/plain"):
    sent = Send.model_validate({"message": "", "documents": [{"media_type": media_type, "data": encoded(data)}]})
    return user_content(sent, ProviderConfig())[0]["source"]


def text_for_model(source):
    [block] = media.for_model([{"type": "document", "source": source}], ProviderConfig(), ())
    return block["text"].removeprefix("Document 'untitled':\n")


@pytest.mark.parametrize(("encoding", "text"), TEXTS)
def test_a_document_is_stored_as_utf8(encoding, text):
    source = accept(text.encode(encoding))
    assert (source["media_type"], base64.b64decode(source["data"])) == ("text/plain", text.encode())
    assert text_for_model(source) == text


@pytest.mark.parametrize(("encoding", "text"), [*TEXTS, ("cp1252", "ÿ¤¦§¶†‡•…‰ÿ")])
def test_a_document_that_was_stored_in_its_own_encoding_is_read(encoding, text):
    assert text_for_model({"media_type": "text/plain", "data": encoded(text.encode(encoding))}) == text


def test_a_stored_document_is_read_in_its_stored_charset():
    source = {"media_type": "text/plain; charset=cp1251", "data": encoded(RUSSIAN.encode("cp1251"))}
    assert text_for_model(source) == RUSSIAN


def test_bytes_that_are_not_text_are_refused_and_a_declared_charset_settles_a_short_text():
    with pytest.raises(KernelError, match="charset="):
        accept(bytes(range(256)))
    assert text_for_model(accept("Да".encode("cp1251"), "text/plain; charset=windows-1251")) == "Да"


def table(names):
    return "id,name,amount\n" + "".join(f"{number},{name},12.50\n" for number, name in enumerate(names.split() * 30))


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1252", "José Muñoz García Málaga León"),
        ("cp1252", "Müller Köln"),
        ("cp1250", "Łukasz Wałęsa Michał Łódź"),
        ("cp1251", "Иван Ольга Москва"),
        ("cp1253", "Νίκος Μαρία Αθήνα"),
        ("cp1254", "Ayşe İzmir Yılmaz"),
        ("cp1257", "Jānis Bērziņš Rīga"),
        ("utf-16-le", "Smith London"),
        ("iso2022_jp", "田中 東京"),
    ],
)
def test_a_table_of_names_is_read(encoding, names):
    assert text_for_model(accept(table(names).encode(encoding))) == table(names)


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1254", table("Ayşe İzmir Doğan Şahin Ankara")),
        ("iso8859-15", "Müller,café,5 €"),
        ("koi8-r", "Привет, мир\n"),
    ],
)
def test_a_text_that_fits_several_encodings_is_refused(encoding, text):
    with pytest.raises(KernelError, match="charset="):
        accept(text.encode(encoding))


def test_starting_with_an_ascii_config_imports_neither_the_detector_nor_ollama(tmp_path):
    (tmp_path / "config.toml").write_text('profile = "ollama"')
    program = """
import sys
import agentkernel_server.app.main
from agentkernel_server.settings import load_settings
print(load_settings({"data_dir": sys.argv[1]}, {}).profile, {"chardet", "ollama"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True) == "ollama set()\n"
