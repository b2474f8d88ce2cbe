import pytest

from lowtide.config.environment import Environment, email_settings


@pytest.mark.parametrize(
    ("name", "value"), [("EMAIL_URL", "text"), ("LOWTIDE_SECRET_KEY", "text\n")]
)
def test_a_file_loses_its_final_line_break_unless_it_is_a_key(tmp_path, monkeypatch, name, value):
    (tmp_path / "value").write_text("text\n")
    monkeypatch.setenv(f"{name}_FILE", str(tmp_path / "value"))
    monkeypatch.setattr(Environment.ENVIRON, "cache", False)
    assert Environment().str(name) == value


@pytest.mark.parametrize(
    ("url", "port", "encryption"),
    [
        ("smtp+tls://mail.example.com", 587, ["EMAIL_USE_TLS"]),
        ("smtp+tls://mail.example.com:25", 25, ["EMAIL_USE_TLS"]),
        ("smtp+ssl://mail.example.com", 465, ["EMAIL_USE_SSL"]),
        ("smtps://mail.example.com:465", 465, ["EMAIL_USE_SSL"]),
        ("smtp://mail.example.com:2525", 2525, []),
    ],
)
def test_a_mail_server_gets_the_port_and_the_encryption_that_go_together(url, port, encryption):
    found = email_settings(url)
    assert found["EMAIL_PORT"] == port
    assert [name for name in ("EMAIL_USE_TLS", "EMAIL_USE_SSL") if found.get(name)] == encryption
