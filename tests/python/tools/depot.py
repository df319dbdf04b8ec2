"""Executors for test_executors.py."""

from __future__ import annotations

import asyncio
from datetime import date
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from agent_reach import BaseExecutor, ExecutorCall, Refusal, executor

print("Loading the depot.")


class Parcel(BaseModel):
    grams: Annotated[int, Field(ge=1, description="Its weight.")]
    inside: list[Parcel] = []


class Label(BaseModel):
    number: str
    grams: int
    weekday: str


@executor(level="execute", secrets=["carrier_key"], use_when="A parcel is packed.")
def print_label(parcel: Parcel, day: date, call: ExecutorCall, copy: int = 1) -> Label:
    """Print a label."""
    print("Printing.")
    if call.secrets != {"carrier_key": "key-of-the-carrier"}:
        raise Refusal("The key is wrong.")
    grams = parcel.grams + sum(inner.grams for inner in parcel.inside)
    return Label(number=call.call_id, grams=grams * copy, weekday=f"{day:%A}")


class DepotExecutor(BaseExecutor):
    """It has no `execute`, so it is no operation."""


class LogArrival(DepotExecutor, level="execute", secrets=["carrier_key"]):
    async def execute(self, city: str = Field(min_length=2)) -> int:
        """Note that a parcel has come."""
        await asyncio.to_thread(Path("log/arrivals").write_text, f"{city} {self.call_id}")
        return len(self.secrets["carrier_key"])


@executor(id="fail", level="execute")
def go_wrong(how: str) -> None:
    if how == "crash":
        raise RuntimeError("The printer is on fire.")
    raise Refusal("The depot is shut.", retryable=how == "busy")


@executor
def scrap() -> None:
    """Throw everything away."""
