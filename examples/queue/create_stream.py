"""Makes the stream and the consumer that the receptor names."""

import asyncio
import sys

import nats


async def create() -> None:
    client = await nats.connect(f"nats://127.0.0.1:{sys.argv[1]}")
    await client.jetstream().add_stream(name="ORDERS", subjects=["orders.>"])
    await client.jetstream().add_consumer("ORDERS", durable_name="agents")
    await client.close()


asyncio.run(create())
