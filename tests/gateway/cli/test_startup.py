import ssl

import certifi

from talaria.gateway.cli.startup import _certificates_read_aside


def test_certificates_that_are_read_aside_are_there_when_the_imports_end(monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", certifi.where())
    with _certificates_read_aside():
        aside = ssl.create_default_context()
    assert aside.cert_store_stats()["x509_ca"] > 0
    assert aside.cert_store_stats() == ssl.create_default_context().cert_store_stats()
