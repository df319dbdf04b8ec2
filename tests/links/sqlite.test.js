import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, renameSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { assertEnds, scratch } from "../project.js";
import { commonCases, databaseContract, serveStatements } from "./databases.js";

const CLIENT = `import sqlite3, sys
text, database = sys.stdin.read(), sqlite3.connect(sys.argv[1])
for row in database.execute(text) if text.startswith("SELECT") else database.executescript(text): print(row[0])`;

test("SQLite keeps the contract", async (t) => {
  const file = join(scratch(), "商店 #1.db");
  const database = {
    sql: (input) => execFileSync("python3", ["-c", CLIENT, file], { input, encoding: "utf8" }),
    keys: { type: "sql", url: `sqlite:${file}` },
    spec: file,
    serial: "INTEGER PRIMARY KEY",
    hex: (column) => `hex(${column})`,
    join: (one, other) => `${one} || ${other}`,
    slow: "(WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up) SELECT count(*) FROM up)",
    filler: (length) => `hex(zeroblob(${length / 2}))`,
    hiddenWrite: "PRAGMA user_version = 7",
    native: "?",
  };
  const whileDown = async (_, work) => (
    renameSync(file, `${file}.away`),
    await work(),
    assert.ok(!existsSync(file)),
    renameSync(`${file}.away`, file)
  );
  await databaseContract(t, database, { whileDown, isLocal: true });
  await commonCases(t, database);

  await t.test("every type goes in and comes out whole", async (t) => {
    database.sql(
      "CREATE TABLE kinds (amount TEXT, big INTEGER, ratio REAL, doc JSON, photo BLOB, flag BOOLEAN, nothing_at_all TEXT)",
    );
    const given =
      '{"amount":12345678901234567890.1234567891,"big":9007199254740993,"ratio":0.1,"doc":{"a":[1.10,"中"]},"photo":"AP8=","flag":true,"nothing_at_all":null}';
    const names = Object.keys(JSON.parse(given));
    const properties = {
      ...Object.fromEntries(names.map((name) => [name, {}])),
      photo: { type: "string", contentEncoding: "base64" },
    };
    const { useExactly } = await serveStatements(t, database, {
      put: [`INSERT INTO kinds VALUES (${names.map((name) => `:${name}`)})`, properties, { level: "execute" }],
      get: ["SELECT * FROM kinds WHERE ratio * 2 > :least", { least: { type: "number" } }],
    }).serve();
    assert.deepEqual(JSON.parse(await useExactly("put", given)).data, { affected: 1, last_insert_id: 1 });
    const result = await useExactly("get", '{"least":0.10}');
    assert.ok(result.includes(given.replace(/"amount":([\d.]+)/, '"amount":"$1"')), result);
  });

  await t.test("a statement reaches no other file", async (t) => {
    const other = join(scratch(), "other.db");
    const { use } = await serveStatements(
      t,
      database,
      { attach: `ATTACH '${other}' AS other`, copy: `VACUUM INTO '${other}'` },
      { level: "execute" },
    ).serve();
    assertEnds(await use("attach"), "UPSTREAM_REJECTED");
    assertEnds(await use("copy"), "UPSTREAM_REJECTED");
    assert.ok(!existsSync(other));
  });
});
