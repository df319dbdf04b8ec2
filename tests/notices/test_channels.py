"""Chats that only take a message, what no notice may say, and who is told when."""

import base64
import hmac
import time

import pytest
from approval_desk import MARKUP, SECRETS, env, holders, open_desk, reach, write_project
from slack_sdk.models.blocks import Block

SIGNING = SECRETS["SIGNING"]
CHANNELS = {
    "slack": {"slack": {"url": "@/hook/slack"}},
    "feishu": {"feishu": {"url": "@/hook/feishu", "secret": env("SIGNING")}},
    "dingtalk": {"dingtalk": {"url": "@/hook/dingtalk?access_token=robot-token", "secret": env("SIGNING")}},
    "wecom": {"wecom": {"url": "@/hook/wecom?key=robot-key"}},
    "teams": {"teams": {"url": "@/hook/teams"}},
    "app": {"slack": {"api_url": "@/slack", "token": env("TOKEN"), "channel": "C1"}},
}
ROUTES = {
    "operations": {"roles": ["operations"]},
    "finance": {"roles": ["finance"]},
    "managers": {"roles": ["managers"]},
    "both": {"chains": ["both"]},
    "retail": {"tenants": ["retail"]},
    "all-three": {"roles": ["finance"], "chains": ["both"], "tenants": ["retail"]},
}
EVERYWHERE = [f"/hook/{name}" for name in ["slack", "feishu", "dingtalk", "wecom", "teams", "program"]] + ["/slack"]


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    routed = {name: keys | {"teams": {"url": f"@/route/{name}"}} for name, keys in ROUTES.items()}
    approval = {"channels": CHANNELS | routed, "webhooks": [{"url": "@/hook/program", "secret": env("SIGNING")}]}
    with open_desk(tmp_path_factory.mktemp("desk"), approval) as desk:
        yield desk


@pytest.fixture(scope="module")
def held(desk):
    return desk.hold(note=MARKUP)


def sign(key, message):
    return base64.b64encode(hmac.digest(key.encode(), message.encode(), "sha256")).decode()


def test_slacks_webhook_gets_blocks_without_buttons(desk, held):
    body = desk.world.wait("/hook/slack", held.id).body
    assert [block.to_dict() for block in Block.parse_all(body["blocks"])] == body["blocks"]
    assert [(holder["type"], holder["text"]) for holder in holders(body, MARKUP)] == [("plain_text", held.summary)]
    assert holders(body, f"<{held.url}|") and not holders(body, "button")


def test_feishus_bot_gets_a_signed_card_without_buttons(desk, held):
    body = desk.world.wait("/hook/feishu", held.id).body
    assert body["sign"] == sign(f"{body['timestamp']}\n{SIGNING}", "")
    assert abs(int(body["timestamp"]) - time.time()) < 300
    [text] = holders(body, MARKUP)
    assert (body["msg_type"], text["tag"]) == ("interactive", "plain_text") and held.summary in text["content"]
    assert holders(body, held.url) == [{"type": "open_url", "default_url": held.url}]
    assert not holders(body, "callback")


def test_dingtalk_gets_a_signed_link(desk, held):
    request = desk.world.wait("/hook/dingtalk", held.id)
    signed_at, link = request.query["timestamp"], request.body["link"]
    signature = sign(SIGNING, f"{signed_at}\n{SIGNING}")
    assert request.query == {"access_token": "robot-token", "timestamp": signed_at, "sign": signature}
    assert abs(int(signed_at) / 1000 - time.time()) < 300
    assert request.body == {"msgtype": "link", "link": link}
    assert (link["title"], link["messageUrl"]) == ("Approval needed: shop__refund", held.url)
    assert link["text"].startswith(held.summary)


def test_wecom_gets_an_article(desk, held):
    request = desk.world.wait("/hook/wecom", held.id)
    [article] = request.body["news"]["articles"]
    assert (request.query, request.body["msgtype"]) == ({"key": "robot-key"}, "news")
    assert (article["title"], article["url"]) == ("Approval needed: shop__refund", held.url)
    assert article["description"].startswith(held.summary)


def test_teams_gets_an_adaptive_card(desk, held):
    body = desk.world.wait("/hook/teams", held.id).body
    [attachment] = body["attachments"]
    assert (body["type"], attachment["contentType"]) == ("message", "application/vnd.microsoft.card.adaptive")
    [run], [action] = holders(body, "[a](b)"), attachment["content"]["actions"]
    assert (run["type"], run["text"]) == ("TextRun", held.summary.replace("{{", "{ {"))
    assert (action["type"], action["url"]) == ("Action.OpenUrl", held.url)


def test_an_error_inside_a_200_is_logged_without_the_url_and_the_notice_is_sent_again(desk, held):
    codes = {"/hook/feishu": "code", "/hook/dingtalk": "errcode", "/hook/wecom": "errcode"}
    for path, code in codes.items():
        desk.world.wait(path, held.id)
        desk.world.errors[path] = {code: 45009}
    refused = desk.hold()
    for path in codes:
        desk.world.wait(path, refused.id)
    assert desk.world.errors == {}
    desk.log.wait(lambda line: "45009" in line, count=3)
    assert "robot-" not in "".join(desk.log.items)


CARD, KEY, PIN = "4111-2222-3333", "the-agents-api-key", "pin-908172"


@pytest.mark.parametrize(
    ("tool", "order"),
    [
        pytest.param("refund", {}, id="default summary"),
        pytest.param("quoting", {}, id="arguments"),
        pytest.param("looking", {"pin": PIN, "password": "the-orders-password"}, id="lookup"),
        pytest.param("looking", {"pin": PIN, "remark": f"Its PIN is {PIN}."}, id="lookup that repeats its own value"),
        pytest.param("looking", {"remark": f"Paid with {CARD}."}, id="lookup that repeats an argument"),
        pytest.param("looking", {"remark": f"Read with {SECRETS['SHOP_TOKEN']}."}, id="lookup that repeats a secret"),
    ],
)
def test_no_notice_has_a_sensitive_value_or_a_credential(desk, tool, order):
    desk.world.order = order
    held = desk.hold(tool, card=CARD, api_key=KEY, note=f"Pay to {CARD}.")
    for path in EVERYWHERE:
        text = desk.world.wait(path, held.id, held.arguments["order"]).text
        assert "***" in text and all(name in text for name in order)
        assert [value for value in [CARD, KEY, PIN, "the-orders-password", *SECRETS.values()] if value in text] == []
    desk.decide("lead", held, "approve")
    assert desk.refunds(held) == [held.arguments]


def test_an_update_has_no_sensitive_value_from_a_persons_reason(desk):
    held = desk.hold(card=CARD)
    desk.world.wait("/slack/chat.postMessage", held.id)
    desk.decide("lead", held, "reject", reason=f"{CARD} is blocked.")
    assert CARD not in desk.world.wait("/slack/chat.update", held.id, "Rejected").text


def assert_told(desk, held, *routes):
    """Only these `routes` have had a notice of the call, each as often as it is named."""
    for route in routes:
        desk.world.wait(f"/route/{route}", held.id, count=routes.count(route))
    assert sorted(seen.path.removeprefix("/route/") for seen in desk.world.seen("/route", held.id)) == sorted(routes)


def test_a_channel_is_told_by_role_chain_and_tenant(desk):
    anybodys, chained, tenants = desk.hold(), desk.hold("both"), desk.hold("both", "retailer")
    assert_told(desk, chained, "operations", "both")
    assert_told(desk, tenants, "operations", "both", "retail")
    for held in [chained, tenants]:
        desk.decide("lead", held, "approve")
    assert_told(desk, tenants, "operations", "both", "retail", "finance", "both", "retail", "all-three")
    assert_told(desk, chained, "operations", "both", "finance", "both")
    assert_told(desk, anybodys, "operations", "finance", "managers")


def test_approvers_are_reminded_and_another_role_is_asked_in_the_end(desk):
    nagging, rising = desk.hold("nagging"), desk.hold("rising")
    event = desk.world.wait("/hook/program", rising.id, "approval.escalated").body
    assert event["data"]["escalated_to"] == "managers"
    desk.world.wait("/route/managers", rising.id, "Escalated for approval", "operations or managers")
    assert_told(desk, rising, "operations", "managers")
    desk.decide("boss", rising, "approve")
    assert desk.refunds(rising) == [rising.arguments]

    desk.world.wait("/route/operations", nagging.id, "Still waiting", count=2)
    reminders = [desk.world.wait("/hook/program", nagging.id, "approval.reminder", count=count) for count in [1, 2]]
    assert reminders[0].headers["webhook-id"] != reminders[1].headers["webhook-id"]
    assert {seen.path for seen in desk.world.seen("/route", nagging.id)} == {"/route/operations"}
    desk.decide("lead", nagging, "reject")


def test_reach_check_says_what_is_wrong_with_each_channel(tmp_path):
    app = CHANNELS["app"]["slack"]
    buttons = app | {"signing_secret": env("SIGNING")}
    mail = {"host": "127.0.0.1", "from": "reach@example.com", "to": ["desk@example.com"]}
    faults = {
        "exactly one of slack, feishu": CHANNELS["teams"] | CHANNELS["wecom"],
        "`token` belongs to an app": {"slack": {"url": "@/hook", "token": env("TOKEN")}},
        "`people`": {"slack": buttons},
        "there is no person `laed`": {"slack": buttons | {"people": {"laed": "U1"}}},
        "has the same id as": {"slack": buttons | {"people": {"lead": "U1", "boss": "U1"}}},
        "`chat_id`": {"feishu": {"api_url": "@/feishu", "app_id": "cli_1", "app_secret": env("TOKEN")}},
        "is no URL": {"wecom": {"url": env("TOKEN")}},
        "this channel is not used": {"teams": {"url": env("UNSET")}},
        "an e-mail address": {"email": mail | {"from": "reach"}},
        "a password is not sent": {"email": mail | {"security": "none", "username": "u", "password": env("PASSWORD")}},
        "finanse": CHANNELS["teams"] | {"roles": ["finanse"]},
        "boht": CHANNELS["teams"] | {"chains": ["boht"]},
        "retial": CHANNELS["teams"] | {"tenants": ["retial"]},
    }
    channels = {f"c{number}": channel for number, channel in enumerate(faults.values())}
    write_project(tmp_path, "http://127.0.0.1:1", {"channels": channels})
    checked = reach(tmp_path, "check")
    said = checked.stdout + checked.stderr
    assert checked.returncode != 0
    assert [fault for fault in faults if fault not in said] == [], said
    assert [secret for secret in SECRETS.values() if secret in said] == []
