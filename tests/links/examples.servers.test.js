// Runs the commands of examples/README.md, each in a copy of its folder.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";

import { scratch, until } from "../project.js";
import { daemon, freePort } from "./servers.js";

const EXAMPLES = join(import.meta.dirname, "../../examples");
const README = readFileSync(join(EXAMPLES, "README.md"), "utf8");
const PATH = `${dirname(process.env.REACH_BIN)}:${process.env.PATH}:/usr/sbin`;
const PORT = /\b781\d\b/g;

/** What the calls of each example must give. */
const GIVES = {
  mcp: /三天内到账/,
  sql: /龙井茶/,
  graphql: /龙井茶/,
  grpc: /teapot[^]*38/,
  queue: /orders.east.shipped/,
  process: /"price": ?12/,
  agents:
    /10:00[^]*11:00[^]*10:00[^]*c7[^]*HANDOFF_LIMIT: .*: booking -> scheduler -> booking -> scheduler -> booking\./,
  airline: /R1 cannot be cancelled[^]*"status": ?"cancelled"[^]*justifies 300[^]*certificate3/,
};

/** A gateway that expects a callback polls only after this long, so an earlier result came by callback. */
const FIRST_POLL_MS = 30_000;

async function assertHandOffs(run) {
  const audit = (name) => JSON.parse(run(`reach audit list --json --config ${name}/reach.yaml`).stdout).records;
  // A gateway may write the record of a refusal after its answer.
  const [booking, scheduler] = await until(() => {
    const logs = ["booking", "scheduler"].map(audit);
    return logs.every((log) => log.filter(({ status }) => status === "denied").length >= 2) && logs;
  });
  const [direct, later, loop] = ["free_slots", "reserve", "suggest"].map((id) =>
    booking.find(
      ({ caller, tool, event }) => caller === "assistant" && tool === `scheduler__${id}` && event === "outcome",
    ),
  );
  const eventsThere = ({ call_id, trace_id }) =>
    scheduler
      .filter((record) => record.handoff_of === call_id && record.trace_id === trace_id)
      .map(({ event }) => event);

  for (const { status, executor } of [direct, later])
    assert.deepEqual([status, executor], ["success", "agent://scheduler"]);
  assert.deepEqual(eventsThere(direct), ["outcome"]);
  assert.deepEqual(eventsThere(later), ["waiting", "intent", "outcome"]);
  assert.ok(later.cost_ms < FIRST_POLL_MS, `no callback came: the result took ${later.cost_ms} ms`);

  const hops = [...booking, ...scheduler].filter(
    ({ trace_id, event }) => trace_id === loop.trace_id && event === "outcome",
  );
  assert.deepEqual(
    hops.map(({ error }) => error.code),
    Array(4).fill("HANDOFF_LIMIT"),
  );
}

/** A write that was denied leaves the airline's records as they were, and one that succeeded is in them. */
async function assertAirlineRecords(run, port) {
  const read = async (path) => (await fetch(`http://127.0.0.1:${port}/${path}`)).json();
  const records = async () => {
    const user = await read("users/c7");
    return { user, trips: await Promise.all(user.reservations.map((id) => read(`reservations/${id}`))) };
  };
  const call = (tool, args) =>
    JSON.parse(run(`reach call airline__${tool} --args '${JSON.stringify(args)}' --as assistant --json`).stdout);

  const { user, trips } = await records();
  assert.deepEqual(
    trips.map(({ status }) => status),
    [undefined, "cancelled", undefined, undefined],
  );
  assert.deepEqual(
    Object.values(user.payment_methods).filter(({ source }) => source === "certificate"),
    [{ source: "certificate", amount: 100 }],
  );

  const on21st = (flight_number) => [{ flight_number, date: "2024-05-21" }];
  const passenger = (first_name) => ({ first_name, last_name: "C7", dob: "1990-01-01" });
  const paying = (amount, payment_id = "card1") => ({ payment_methods: [{ payment_id, amount }] });
  const writes = {
    book_reservation: {
      right: {
        user_id: "c7",
        origin: "PDX",
        destination: "BNA",
        flight_type: "one_way",
        cabin: "economy",
        flights: on21st("F2"),
        passengers: [passenger("P1")],
        total_baggages: 3,
        nonfree_baggages: 1,
        insurance: "yes",
        ...paying(180),
      },
      wrong: [
        [paying(150), /not the price/],
        [paying(180, "gift1"), /more than it holds/],
        [paying(180, "card2"), /customer's profile/],
        [{ nonfree_baggages: 0, ...paying(130) }, /beyond the free ones/],
        [{ flight_type: "round_trip" }, /do not make a round_trip/],
        [{ flights: [{ flight_number: "F3", date: "2024-05-14" }] }, /status is available/],
      ],
    },
    update_reservation_flights: {
      right: { reservation_id: "R1", cabin: "economy", flights: on21st("F1"), payment_id: "gift1" },
      wrong: [
        [{ flights: on21st("F2") }, /from PDX to AUS/],
        [{ cabin: "business" }, /holds too little/],
        [{ payment_id: "certificate3" }, /cannot settle a change/],
        [{ reservation_id: "R2" }, /already cancelled/],
        [{ reservation_id: "R3" }, /trip has begun/],
      ],
    },
    update_reservation_baggages: {
      right: { reservation_id: "R5", total_baggages: 4, nonfree_baggages: 2, payment_id: "gift1" },
      wrong: [
        [{ total_baggages: 2 }, /cannot be taken off/],
        [{ nonfree_baggages: 1 }, /beyond the free ones/],
      ],
    },
    update_reservation_passengers: {
      right: { reservation_id: "R1", passengers: [passenger("P2")] },
      wrong: [[{ passengers: [passenger("P1"), passenger("P2")] }, /must stay 1/]],
    },
    cancel_reservation: { right: { reservation_id: "R4" }, wrong: [[{ reservation_id: "R3" }, /trip has begun/]] },
  };
  for (const [tool, { right, wrong }] of Object.entries(writes)) {
    const before = await records();
    for (const [mistake, why] of wrong) {
      const { error } = call(tool, { ...right, ...mistake });
      assert.equal(error?.code, "FORBIDDEN", JSON.stringify(mistake));
      assert.match(error.message, why);
    }
    assert.deepEqual(await records(), before, tool);
    const { status, data } = call(tool, right);
    assert.equal(status, "success", tool);
    assert.deepEqual(await read(`reservations/${data.reservation_id}`), data);
    assert.notDeepEqual(await records(), before, tool);
  }
  // The change of flight cost 30 and the bag 50.
  assert.equal((await records()).user.payment_methods.gift1.amount, 0);
}

for (const { name } of readdirSync(EXAMPLES, { withFileTypes: true }).filter(
  (entry) => entry.isDirectory() && entry.name[0] !== ".",
)) {
  test(`the ${name} example runs`, async (t) => {
    const [cwd, env] = [scratch(), { PATH, ASSISTANT_KEY: "a", REACH_KEY: "b" }];
    const run = (line) => spawnSync("/bin/sh", ["-c", line], { cwd, env, encoding: "utf8" });
    cpSync(join(EXAMPLES, name), cwd, { recursive: true });
    const files = readdirSync(cwd, { recursive: true })
      .filter((file) => file.endsWith(".yaml"))
      .map((file) => join(cwd, file));
    const commands = README.split(`\n## ${name}\n`)[1].split("```sh\n")[1].split("\n```")[0];
    const ports = {};
    for (const port of [commands, ...files.map((file) => readFileSync(file, "utf8"))].join("\n").match(PORT) ?? []) {
      ports[port] ??= await freePort();
    }
    const moved = (text) => text.replace(PORT, (port) => ports[port]);
    for (const file of files) writeFileSync(file, moved(readFileSync(file, "utf8")));
    let said = "";
    for (const line of moved(commands).split("\n")) {
      const words = line.split(" ");
      if (words[0] === "export") {
        Object.assign(env, Object.fromEntries(words.slice(1).map((word) => word.split("="))));
      } else if (words.at(-1) === "&") {
        await daemon(t, words.slice(0, -1), /Server is ready|^Listening on/, { cwd, env });
      } else {
        const { status, stdout, stderr } = run(line);
        const expected = line.match(/# (pending|denied)$/)?.[1];
        assert.deepEqual(
          [status, stdout.match(/pending|denied/)?.[0]],
          [expected ? 3 : 0, expected],
          `${line}\n${stdout}${stderr}`,
        );
        said += stdout;
      }
    }
    assert.match(said, GIVES[name]);
    if (name === "agents") await assertHandOffs(run);
    if (name === "airline") await assertAirlineRecords(run, ports[7814]);
  });
}
