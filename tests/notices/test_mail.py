"""Notices by e-mail, to a real SMTP server whose certificate is from a private authority."""

import email
import email.policy
import ssl
from contextlib import contextmanager

import pytest
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from approval_desk import SECRETS, Inbox, env, free_port, open_desk

AUTHORITY = trustme.CA()
TO = ["desk@example.com", "finance@example.com"]


class Mailbox(Inbox):
    def __init__(self):
        super().__init__()
        self.logins = []

    def authenticate(self, _server, _session, _envelope, _mechanism, account):
        self.logins.append((account.login.decode(), account.password.decode()))
        return AuthResult(success=True)

    async def handle_DATA(self, server, _session, envelope):
        self.put((envelope, server.transport.get_extra_info("ssl_object") is not None))
        return "250 OK"


@contextmanager
def mailing(folder, security, tls_option, authority=AUTHORITY):
    """A desk that writes with this `security`, to a server that has its certificate as `tls_option`, if at all."""
    context, mailbox = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Mailbox()
    authority.issue_cert("127.0.0.1").configure_cert(context)
    port = free_port()
    options = {"server_hostname": "localhost", "authenticator": mailbox.authenticate, "auth_require_tls": False}
    server = Controller(mailbox, "127.0.0.1", port, **options, **({tls_option: context} if tls_option else {}))
    AUTHORITY.cert_pem.write_to_path(folder / "ca.pem")
    settings = {"host": "127.0.0.1", "port": port, "security": security, "from": "reach@example.com", "to": TO}
    channel = {"locale": "zh", "email": settings | {"username": "reach", "password": env("PASSWORD")}}
    server.start()
    try:
        with open_desk(folder, {"channels": {"mail": channel}}, "network: { ca: [ca.pem] }\n") as desk:
            yield desk, mailbox
    finally:
        server.stop()


@pytest.mark.parametrize(("security", "tls_option"), [("starttls", "tls_context"), ("tls", "ssl_context")])
def test_mail_arrives_encrypted_and_in_chinese(tmp_path, security, tls_option):
    with mailing(tmp_path, security, tls_option) as (desk, mailbox):
        held = desk.hold(
            "quoting", note="包装破损\r\n.\r\nBcc: other@example.com", card="4111-2222", api_key="k-123456"
        )
        envelope, is_encrypted = mailbox.wait()
    assert is_encrypted and mailbox.logins == [("reach", SECRETS["PASSWORD"])]
    assert (envelope.mail_from, envelope.rcpt_tos) == ("reach@example.com", TO)
    message = email.message_from_bytes(envelope.content, policy=email.policy.default)
    assert (message["subject"], message["bcc"]) == ("待审批：shop__quoting", None)
    assert message.get_content_type() == "text/plain"
    text = message.get_content()
    assert text.splitlines()[:2] == ["在控制台中打开", held.url]
    assert "包装破损" in text and "等待 任一审批人 审批" in text
    assert "4111-2222" not in text and "k-123456" not in text


@pytest.mark.parametrize(
    ("tls_option", "authority", "why"),
    [(None, AUTHORITY, "STARTTLS"), ("tls_context", trustme.CA(), "certificate")],
    ids=["no STARTTLS", "another authority"],
)
def test_neither_mail_nor_password_goes_over_a_connection_that_is_not_safe(tmp_path, tls_option, authority, why):
    with mailing(tmp_path, "starttls", tls_option, authority) as (desk, mailbox):
        held = desk.hold()
        assert why in desk.log.wait(lambda line: f"did not take the notice of call {held.id}" in line)
    assert (mailbox.items, mailbox.logins) == ([], [])
