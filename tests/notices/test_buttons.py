"""The apps in Slack and Feishu: their messages, and presses that the platforms' own SDKs sign or verify."""

import json
import subprocess
import threading
import time
import uuid
from pathlib import Path
from typing import ClassVar
from urllib.parse import urlencode, urlsplit

import pytest
from approval_desk import MARKUP, PATIENCE, SECRETS, env, holders, message_id, open_desk, reach
from slack_sdk.models.blocks import Block
from slack_sdk.signature import SignatureVerifier

PEOPLE = {"lead": "ID-lead", "teller": "ID-teller"}


class Chat:
    def __init__(self, desk):
        self.desk, self.world = desk, desk.world

    def notice(self, held, count=1):
        return self.world.inbox.wait(
            lambda seen: seen.is_taken and seen.path == self.posts and held.id in seen.text, count
        )

    def send(self, request):
        return self.desk.client.post(f"/chat/{self.name}", **request)

    def press(self, notice, person, action):
        assert self.send(self.request(notice, person, action)).status_code == 200

    def update(self, notice, heading):
        """What the message says once it has this `heading`. It can no longer be pressed."""
        update = self.world.inbox.wait(
            lambda seen: seen.is_taken and self.is_update(seen, notice) and heading in seen.text
        )
        assert self.buttons(update) == {}
        return update.text


class Slack(Chat):
    name, posts, token = "slack", "/slack/chat.postMessage", SECRETS["TOKEN"]
    error: ClassVar = {"ok": False, "error": "ratelimited"}
    settings: ClassVar = {
        "api_url": "@/slack",
        "token": env("TOKEN"),
        "channel": "approvals",
        "signing_secret": env("SIGNING"),
        "people": PEOPLE,
    }

    def content(self, message):
        blocks = message.body["blocks"]
        # The models validate as they are written out, and drop what they do not know.
        assert [block.to_dict() for block in Block.parse_all(blocks)] == blocks
        return message.body

    def buttons(self, message):
        rows = [block["elements"] for block in self.content(message)["blocks"] if block["type"] == "actions"]
        return {button["action_id"]: button for row in rows for button in row}

    def updates(self, _):
        return "/slack/chat.update"

    def is_update(self, seen, notice):
        return seen.path == self.updates(notice) and (seen.body["channel"], seen.body["ts"]) == (
            "C1",
            message_id(notice),
        )

    def request(self, notice, person, action, age=0, key=SECRETS["SIGNING"]):
        payload = {"type": "block_actions", "user": {"id": f"ID-{person}"}, "trigger_id": uuid.uuid4().hex}
        body = urlencode({"payload": json.dumps(payload | {"actions": [self.buttons(notice)[action]]})})
        second = str(int(time.time()) - age)
        headers = {
            "content-type": "application/x-www-form-urlencoded",
            "x-slack-request-timestamp": second,
            "x-slack-signature": SignatureVerifier(key).generate_signature(timestamp=second, body=body),
        }
        return {"content": body, "headers": headers}

    def refusal(self, request, person):
        whispers = ("/slack/chat.postEphemeral", f"ID-{person}")
        earlier = len(self.world.seen(*whispers))
        assert self.send(request).status_code == 200
        return self.content(self.world.wait(*whispers, count=earlier + 1))["text"]


class Feishu(Chat):
    name, posts, token = "feishu", "/feishu/im/v1/messages", "t-1"
    error: ClassVar = {"code": 230020, "msg": "frequency limit"}
    settings: ClassVar = {
        "api_url": "@/feishu",
        "app_id": "cli_1",
        "app_secret": env("TOKEN"),
        "chat_id": "oc_1",
        "encrypt_key": env("ENCRYPT_KEY"),
        "verification_token": env("VERIFICATION"),
        "people": PEOPLE,
    }

    def __init__(self, desk, signer):
        super().__init__(desk)
        self.signer = signer

    def content(self, message):
        return json.loads(message.body["content"])

    def buttons(self, message):
        return {found["value"]["action"]: found["value"] for found in holders(self.content(message), "callback")}

    def updates(self, notice):
        return f"{self.posts}/{message_id(notice)}"

    def is_update(self, seen, notice):
        return (seen.method, seen.path) == ("PATCH", self.updates(notice))

    def seal(self, event, age=0, key=SECRETS["ENCRYPT_KEY"]):
        order = {"event": event, "time": str(int(time.time()) - age), "signingKey": key}
        print(json.dumps(order), file=self.signer.stdin, flush=True)
        sealed = json.loads(self.signer.stdout.readline())
        return {"content": sealed["body"], "headers": sealed["headers"]}, sealed["read"]

    def request(self, notice, person, action, age=0, key=SECRETS["ENCRYPT_KEY"], token=SECRETS["VERIFICATION"]):
        header = {"event_id": uuid.uuid4().hex, "event_type": "card.action.trigger", "token": token}
        header["create_time"] = str(int((time.time() - age) * 1e6))
        event = {"operator": {"open_id": f"ID-{person}"}, "action": {"value": self.buttons(notice)[action]}}
        request, read = self.seal({"schema": "2.0", "header": header, "event": event}, age, key)
        assert read == ({"schema": "2.0"} | header | event if key == SECRETS["ENCRYPT_KEY"] else None)
        return request

    def refusal(self, request, _):
        toast = self.send(request).json()["toast"]
        assert toast["type"] == "error", toast
        return toast["content"]


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    channels = {chat.name: {chat.name: chat.settings} for chat in [Slack, Feishu]}
    with open_desk(tmp_path_factory.mktemp("desk"), {"channels": channels}) as desk:
        yield desk


@pytest.fixture(scope="module")
def feishu(desk):
    command = ["node", Path(__file__).with_name("feishu-signer.js"), SECRETS["ENCRYPT_KEY"], SECRETS["VERIFICATION"]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as signer:
        yield Feishu(desk, signer)


@pytest.fixture(params=["slack", "feishu"])
def chat(request, desk, feishu):
    return Slack(desk) if request.param == "slack" else feishu


def assert_undecided(desk, chat, held):
    """The call can still be rejected by a press, and nothing was sent."""
    notice = chat.notice(held)
    chat.press(notice, "lead", "reject")
    assert (desk.end_of(held), desk.refunds(held)) == ("REJECTED", [])
    assert "lead" in chat.update(notice, "Rejected: ")


def test_a_press_sends_the_call_once_and_the_message_says_who_approved(desk, chat):
    held = desk.hold(note=MARKUP)
    notice = chat.notice(held)
    assert notice.headers["authorization"] == f"Bearer {chat.token}"
    content = chat.content(notice)
    assert holders(content, held.summary) and holders(content, held.url)
    assert [holder.get("type", holder.get("tag")) for holder in holders(content, MARKUP)] == ["plain_text"]

    request = chat.request(notice, "lead", "approve")
    assert [chat.send(request).status_code for _ in range(2)] == [200, 200]
    assert desk.end_of(held) == "success"
    assert "lead" in chat.update(notice, "Done: ")
    assert "lead" in chat.refusal(chat.request(notice, "teller", "approve"), "teller")
    assert desk.refunds(held) == [held.arguments]


def test_messages_follow_an_expiry_and_decisions_over_rest(desk, feishu):
    calls = {"Expired": desk.hold("brief"), "Done": desk.hold(), "Rejected": desk.hold(), "Withdrawn": desk.hold()}
    notices = [(chat, chat.notice(held), end) for end, held in calls.items() for chat in [Slack(desk), feishu]]
    desk.decide("lead", calls["Done"], "approve")
    desk.decide("lead", calls["Rejected"], "reject")
    desk.decide("bot", calls["Withdrawn"], "cancel")
    for chat, notice, end in notices:
        chat.update(notice, end)
    assert [end for end, held in calls.items() if desk.refunds(held)] == ["Done"]


def test_forged_and_stale_requests_and_any_get_decide_nothing(desk, chat):
    held = desk.hold()
    notice = chat.notice(held)
    good, other = (chat.request(notice, "lead", action) for action in ["approve", "reject"])
    for request in [
        chat.request(notice, "lead", "approve", key="another-key"),
        chat.request(notice, "lead", "approve", age=330),
        chat.request(notice, "lead", "approve", age=-330),
        good | {"headers": {"content-type": good["headers"]["content-type"]}},
        good | {"headers": other["headers"]},
        good | {"content": ""},
    ]:
        assert chat.send(request).status_code == 401
    assert desk.client.post("/chat/nowhere", **good).status_code == 404
    assert desk.client.request("GET", f"/chat/{chat.name}", **good).status_code == 405
    link = desk.client.get(urlsplit(held.url).path, headers={"authorization": "Bearer lead"}, follow_redirects=False)
    assert link.status_code < 400
    assert_undecided(desk, chat, held)


def test_a_press_that_was_refused_does_not_count_when_it_is_sent_again(desk, chat):
    held = desk.hold()
    notice = chat.notice(held)
    request = chat.request(notice, "lead", "approve")
    assert reach(desk.folder, "pause", "shop__refund").returncode == 0
    try:
        assert "paused" in chat.refusal(request, "lead")
    finally:
        assert reach(desk.folder, "resume", "shop__refund").returncode == 0
    assert chat.send(request).status_code == 200
    assert "ID-stranger" in chat.refusal(chat.request(notice, "stranger", "approve"), "stranger")
    assert_undecided(desk, chat, held)


def test_a_person_counts_only_in_their_turn(desk, chat):
    held = desk.hold("both")
    first = chat.notice(held)
    early = chat.request(first, "teller", "approve")
    assert "operations" in chat.refusal(early, "teller")
    chat.press(first, "lead", "approve")
    second = chat.notice(held, 2)
    assert "waits for finance" in second.text
    chat.send(early)
    chat.update(first, "out of date")
    chat.press(second, "lead", "approve")
    chat.refusal(chat.request(second, "stranger", "approve"), "stranger")
    assert desk.refunds(held) == []
    chat.press(second, "teller", "approve")
    assert (desk.end_of(held), desk.refunds(held)) == ("success", [held.arguments])
    for notice in [first, second]:
        assert "teller" in chat.update(notice, "Done: ")


def test_the_button_of_an_old_edition_approves_nothing(desk, chat):
    desk.world.order = {"total": 100}
    held = desk.hold("priced")
    old = chat.notice(held)
    desk.world.order = {"total": 30}
    assert "changed" in chat.refusal(chat.request(old, "lead", "approve"), "lead")
    new = chat.notice(held, 2)
    assert "which cost 100" in old.text and "which cost 30" in new.text
    for person in PEOPLE:
        chat.refusal(chat.request(old, person, "approve"), person)
    chat.update(old, "out of date")
    assert desk.refunds(held) == []
    chat.press(new, "teller", "approve")
    assert (desk.end_of(held), desk.refunds(held)) == ("success", [held.arguments])


def test_a_message_and_its_update_are_sent_again_after_an_error_inside_a_200(desk, chat):
    desk.world.errors[chat.posts] = chat.error
    held = desk.hold()
    notice = chat.notice(held)
    refused = desk.world.inbox.wait(lambda seen: not seen.is_taken and held.id in seen.text)
    assert refused.body == notice.body
    desk.world.errors[chat.updates(notice)] = chat.error
    assert_undecided(desk, chat, held)
    assert desk.world.errors == {}


def test_a_slow_update_does_not_undo_a_later_one(desk):
    slack, held = Slack(desk), desk.hold("both")
    first = slack.notice(held)
    under_way, released = threading.Event(), threading.Event()
    desk.world.delays[slack.updates(first)] = lambda: (under_way.set(), released.wait(PATIENCE))
    desk.decide("lead", held, "approve")
    assert under_way.wait(PATIENCE)
    second = slack.notice(held, 2)
    desk.decide("teller", held, "approve")
    slack.update(second, "Done: ")
    # A later notice shows that the outbox has been through all that was due.
    slack.notice(desk.hold())
    released.set()
    slack.update(first, "out of date")
    inbox = desk.world.inbox
    with inbox.changed:
        assert inbox.changed.wait_for(
            lambda: "Done: " in [seen for seen in inbox.items if slack.is_update(seen, first)][-1].text, PATIENCE
        ), "the message still says that it is out of date"


def test_feishu_is_believed_only_with_its_verification_token(desk, feishu):
    event = {"type": "url_verification", "challenge": "c-1", "token": SECRETS["VERIFICATION"]}
    request, answer = feishu.seal(event)
    assert feishu.send({"json": json.loads(request["content"])}).json() == answer == {"challenge": "c-1"}
    assert feishu.send(feishu.seal(event | {"token": "another"})[0]).status_code == 401
    assert feishu.send({"json": event}).status_code == 401

    held = desk.hold()
    notice = feishu.notice(held)
    assert (notice.query, notice.body["receive_id"]) == ({"receive_id_type": "chat_id"}, "oc_1")
    assert feishu.send(feishu.request(notice, "lead", "approve", token="another")).status_code == 401
    assert_undecided(desk, feishu, held)
