import json

from tests.fakes.smtp import letter


async def test_parse_prints_a_line_for_each_mail_and_reports_what_it_cannot_read(gateway, tmp_path):
    files = [("ü.csv", "text/csv", b"1")]
    (tmp_path / "a.eml").write_bytes(letter("One\u2028two\n\n> old", subject="Hi", files=files))
    (tmp_path / "empty.eml").touch()
    names = (tmp_path / "empty.eml", tmp_path / "a.eml", "-")
    status, output, errors = await gateway.cli("email", "parse", *names, stdin="<p>Bare</p>")
    first, second = map(json.loads, output.splitlines())
    assert first == {
        "subject": "Hi",
        "from": "ann@example.org",
        "automatic": False,
        "text": "One\u2028two",
        "forwarded": None,
        "attachments": ["ü.csv"],
        "also_forwarded": [],
        "quoted": "> old",
    }
    assert second["text"] == "Bare"
    assert (status, errors) == (1, f"talaria: {names[0]}: it is empty\n")
