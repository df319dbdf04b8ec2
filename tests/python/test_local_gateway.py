import pytest
from helpdesk import ENV, write_settings

from agent_reach import GatewayUnreachable, LocalGateway, ReachError, SyncReachAPI


def test_it_is_reached_on_loopback_and_stops_with_its_block(tmp_path):
    write_settings(tmp_path, public_url="https://reach.example.com")
    with LocalGateway(tmp_path / "reach.yaml", env=ENV) as gateway:
        assert gateway.url.startswith("http://127.0.0.1:")
        reach = SyncReachAPI(gateway.url, key="app", retries=0)
        assert reach.tools() == []
    with reach, pytest.raises(GatewayUnreachable):
        reach.tools()


def test_a_failed_start_says_why(tmp_path, monkeypatch):
    write_settings(tmp_path, lisen="127.0.0.1:0")
    with pytest.raises(ReachError, match="lisen"), LocalGateway(tmp_path, env=ENV):
        pass
    monkeypatch.setenv("REACH_BIN", str(tmp_path / "missing"))
    with pytest.raises(ReachError, match="missing cannot be started"), LocalGateway(tmp_path):
        pass
