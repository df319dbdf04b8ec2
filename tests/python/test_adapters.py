"""Each framework runs its own loop, with a scripted model and a real gateway."""

import json

import pytest
from anthropic import Anthropic
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command
from loopback import PATIENCE
from openai import AsyncOpenAI, OpenAI

from agent_reach import ReachAPI, ReachContext
from agent_reach.langgraph import wait_node

ASKED = {"role": "user", "content": "See to it."}


def openai_chat(reach, **options):
    messages, tools, client = [ASKED], reach.tools("openai"), OpenAI()
    while True:
        completion = client.chat.completions.create(model="m", messages=messages, tools=tools)
        if not (results := reach.run_openai_calls(completion, **options)):
            return completion.choices[0].message.content
        messages += [completion.choices[0].message, *results]


def openai_responses(reach, **options):
    items, tools, client = [ASKED], reach.tools("openai-responses"), OpenAI()
    while True:
        response = client.responses.create(model="m", input=items, tools=tools)
        if not (results := reach.run_openai_calls(response, **options)):
            return response.output_text
        items += [*response.output, *results]


def anthropic(reach, **options):
    messages, tools, client = [ASKED], reach.tools("anthropic"), Anthropic()
    while True:
        message = client.messages.create(model="m", max_tokens=99, messages=messages, tools=tools)
        if not (results := reach.run_anthropic_calls(message, **options)):
            return message.content[0].text
        messages += [{"role": "assistant", "content": message.content}, *results]


def langchain(reach, **options):
    agent = create_agent(ChatOpenAI(model="m"), reach.langchain_tools(**options))
    return agent.invoke({"messages": [ASKED]})["messages"][-1].content


each_framework = pytest.mark.parametrize("converse", [openai_chat, openai_responses, anthropic, langchain])


@each_framework
def test_the_model_is_told_each_result(converse, reach, desk, model, ticket):
    closing = ticket | {"self": 1, "config": 2, "run_manager": 3}
    desk.export_may_end.set()
    model.script = [
        ("tickets__query_ticket", ticket),
        ("tickets__close_ticket", closing),
        ("tickets__close_ticket", closing),
        ("tickets__reopen_ticket", {}),
        ("tickets__refund_ticket", ticket),
        ("tickets__export", {}),
    ]
    assert converse(reach) == "success success success needs_input pending success"
    assert (model.told[0]["data"]["id"], model.told[3]["questions"][0]["field"]) == (ticket["id"], "id")
    assert [write.json for write in desk.writes] == [closing]


@each_framework
def test_a_call_waits_for_approval(converse, reach, desk, model, ticket, approve_when_held):
    model.script = [("tickets__refund_ticket", ticket)]
    approval = approve_when_held(ticket)
    assert converse(reach, wait=PATIENCE) == "success"
    assert (model.told[0]["call_id"], desk.written) == (approval.result().call_id, ["refund"])


@each_framework
def test_the_user_confirms_and_the_model_cannot(converse, reach, desk, model, ticket):
    model.script, shown = [("tickets__delete_ticket", ticket)], []
    assert (converse(reach), desk.written) == ("pending", [])
    assert converse(reach, confirm=lambda approval: not shown.append(approval)) == "success"
    assert (shown[0].arguments, desk.written) == (ticket, ["delete"])
    assert not any(shown[0].confirm_token.encode() in request.body for request in model.requests)


def test_broken_calls_are_answered_as_data(reach, desk, model):
    model.script = [("tickets__close_ticket", '{"id": "T1'), ("no_such_tool", {}), ("tickets__close_ticket", "")]
    assert (openai_chat(reach), desk.written) == ("needs_input denied needs_input", [])


def test_anthropic_errors_are_marked_and_a_cut_message_is_not_run(reach, desk, ticket):
    use = {"type": "tool_use", "id": "a", "name": "tickets__merge_ticket", "input": ticket}
    message = {"role": "assistant", "content": [use]}
    with pytest.raises(ValueError, match="max_tokens"):
        reach.run_anthropic_calls(message | {"stop_reason": "max_tokens"})
    assert desk.written == []
    assert reach.run_anthropic_calls(message)[0]["content"][0]["is_error"] is True


@pytest.mark.anyio
async def test_an_async_user_can_decline(url, desk, model, ticket):
    async def decline(_):
        return False

    model.script = [("tickets__delete_ticket", ticket)]
    async with ReachAPI(url, key="app") as reach, AsyncOpenAI() as client:
        completion = await client.chat.completions.create(
            model="m", messages=[ASKED], tools=await reach.tools("openai")
        )
        (told,) = await reach.run_openai_calls(completion, confirm=decline)
    assert (json.loads(told["content"])["error"]["code"], desk.written) == ("REJECTED", [])


@pytest.mark.anyio
async def test_langchain_tools_run_by_themselves(url, reach, ticket):
    (blocking,) = reach.langchain_tools(query="fetch by number", limit=1)
    assert json.loads(await blocking.ainvoke(ticket))["data"]["id"] == ticket["id"]
    async with ReachAPI(url, key="app") as client:
        (tool,) = await client.langchain_tools(query="fetch by number", limit=1)
        message = await tool.ainvoke({"type": "tool_call", "id": "a", "name": tool.name, "args": {}})
        assert (message.status, message.artifact["status"]) == ("error", "needs_input")
        with pytest.raises(TypeError, match="ainvoke"):
            tool.invoke(ticket)


def graph_of(tools, wait):
    chat_model, builder = ChatOpenAI(model="m").bind_tools(tools), StateGraph(MessagesState)
    builder.add_node("model", lambda state: {"messages": chat_model.invoke(state["messages"])})
    builder.add_node("tools", ToolNode(tools)).add_node("wait", wait)
    builder.add_edge(START, "model").add_conditional_edges("model", tools_condition)
    builder.add_edge("tools", "wait").add_edge("wait", "model")
    return builder.compile(InMemorySaver()).with_config(configurable={"thread_id": "1"})


def pending_in(state):
    return [result["call_id"] for result in state["__interrupt__"][0].value["pending"]]


def test_resuming_a_graph_approves_nothing_and_repeats_nothing(reach, lead, desk, model, ticket):
    model.script = [(f"tickets__{verb}_ticket", ticket) for verb in ("bump", "refund", "delete")]
    client = reach.with_context(ReachContext(user="u1"))
    graph = graph_of(client.langchain_tools(), wait_node(client))
    refund, delete = pending_in(graph.invoke({"messages": [ASKED]}))
    assert (pending_in(graph.invoke(Command(resume=True))), desk.written) == ([refund, delete], ["bump"])
    lead.approve(refund)
    assert pending_in(graph.invoke(Command(resume=True))) == [delete]
    client.confirm(delete, False)
    assert graph.invoke(Command(resume=True))["messages"][-1].content == "success success denied"
    assert desk.written == ["bump", "refund"]


@pytest.mark.anyio
async def test_an_async_graph_goes_on_after_a_wait_for_approval(url, desk, model, ticket, approve_when_held):
    model.script = [("tickets__refund_ticket", ticket)]
    approve_when_held(ticket)
    async with ReachAPI(url, key="app") as reach:
        graph = graph_of(await reach.langchain_tools(wait=PATIENCE), wait_node(reach))
        state = await graph.ainvoke({"messages": [ASKED]})
    assert (state["messages"][-1].content, desk.written) == ("success", ["refund"])
