import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import pytest
from helpdesk import ENV, HOOK_SECRET, Helpdesk, write_project
from loopback import PATIENCE, serve
from scripted_model import ScriptedModel

from agent_reach import ActionResult, LocalGateway, SyncReachAPI, verify_callback


@pytest.fixture
def anyio_backend() -> str:
    return "asyncio"


@pytest.fixture(scope="session")
def running_desk() -> Iterator[Helpdesk]:
    desk = Helpdesk()
    with serve(desk) as desk.url:
        yield desk


@pytest.fixture
def desk(running_desk: Helpdesk) -> Helpdesk:
    running_desk.reset()
    return running_desk


@pytest.fixture(scope="session")
def url(running_desk: Helpdesk, tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    folder = tmp_path_factory.mktemp("project")
    write_project(folder, running_desk.url)
    with LocalGateway(folder, env=ENV) as gateway:
        yield gateway.url


@pytest.fixture
def reach(url: str, desk: Helpdesk) -> Iterator[SyncReachAPI]:
    with SyncReachAPI(url, key="app") as client:
        yield client


@pytest.fixture
def lead(url: str) -> Iterator[SyncReachAPI]:
    with SyncReachAPI(url, key="lead") as client:
        yield client


@pytest.fixture
def ticket() -> dict[str, str]:
    """Arguments that no other test uses, so that no write is taken for another's repeat."""
    return {"id": f"T{uuid.uuid4().hex}"}


@pytest.fixture
def approve_when_held(desk: Helpdesk, lead: SyncReachAPI) -> Iterator[Callable[[dict[str, str]], Future[ActionResult]]]:
    """Starts an approver who acts on the gateway's notice of the call with these arguments."""

    def approve(arguments: dict[str, str]) -> ActionResult:
        while True:
            post = desk.posts["/notices"].get(timeout=PATIENCE)
            held = lead.get(verify_callback(post.body, post.headers, secret=HOOK_SECRET).data["call_id"])
            if held.approval and held.approval.arguments == arguments:
                assert "refund" not in desk.written
                return lead.approve(held)

    with ThreadPoolExecutor() as pool:
        yield lambda arguments: pool.submit(approve, arguments)


@pytest.fixture
def model(monkeypatch: pytest.MonkeyPatch) -> Iterator[ScriptedModel]:
    model = ScriptedModel()
    with serve(model) as model.url:
        for vendor in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{vendor}_BASE_URL", model.url)
            monkeypatch.setenv(f"{vendor}_API_KEY", "unused")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("LANGSMITH_TRACING", "false")
        yield model
