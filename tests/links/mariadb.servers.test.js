import assert from "node:assert/strict";
import { test } from "node:test";

import { assertEnds } from "../project.js";
import { commonCases, databaseContract, serveStatements, serverCases } from "./databases.js";
import { SECRET } from "./desk.js";
import { relay as relayTo } from "./relay.js";
import { mariadb } from "./servers.js";

test("MariaDB keeps the contract", async (t) => {
  const server = await mariadb(t);
  const relay = await relayTo(t, server.port);
  const database = {
    sql: server.sql,
    keys: { type: "sql", url: server.url(relay.port), password: { secret: "key" } },
    spec: server.url(server.port).replace("@", `:${SECRET}@`),
    serial: "SERIAL PRIMARY KEY",
    hex: (column) => `hex(${column})`,
    join: (one, other) => `concat(${one}, ${other})`,
    slow: "nullif(sleep(200), 7)",
    filler: (length) => `repeat('x', ${length})`,
    hiddenWrite: "SELECT erase()",
    native: "?",
    naive: "DATETIME",
    mark: "SET @mark = 1",
    marked: "SELECT @mark AS mark",
    quote: "`",
  };
  await databaseContract(t, database, { relay });
  server.sql("\nDELIMITER //\nCREATE FUNCTION erase() RETURNS INT BEGIN DELETE FROM digits; RETURN 1; END//");
  await commonCases(t, database);

  await t.test("every type goes in and comes out whole", async (t) => {
    server.sql(`CREATE TABLE kinds (amount DECIMAL(40,12), big BIGINT UNSIGNED, ratio DOUBLE, small FLOAT, day DATE, at DATETIME(6), span TIME,
      id UUID, doc JSON, words LONGTEXT, photo BLOB, flag BOOL, bits BIT(10), mood ENUM('calm'), nothing_at_all TEXT)`);
    const given =
      `{"amount":12345678901234567890.123456789010,"big":18446744073709551615,"ratio":0.1,"small":0.1,"day":"2026-02-28",
      "at":"2026-01-02T03:04:05.5","span":"-30:00:01","id":"0190c5a4-7c1e-4000-8000-0123456789ab","doc":{"a":[1.10,"中"]},"words":"[1]",
      "photo":"AP8=","flag":true,"bits":513,"mood":"calm","nothing_at_all":null}`.replace(/\n */g, "");
    const names = Object.keys(JSON.parse(given));
    const properties = {
      ...Object.fromEntries(names.map((name) => [name, {}])),
      photo: { type: "string", contentEncoding: "base64" },
    };
    const write = { level: "execute" };
    const { use, useExactly } = await serveStatements(t, database, {
      put: [`INSERT INTO kinds VALUES (${names.map((name) => `:${name}`)})`, properties, write],
      get: "SELECT * FROM kinds WHERE mood <> 'it\\'s :not' # :this",
      add: ["INSERT INTO notes (id) VALUES (NULL)", {}, write],
    }).serve();
    assertEnds(JSON.parse(await useExactly("put", given)), "success");
    const result = await useExactly("get", "{}");
    assert.ok(result.includes(`"rows":[${given}]`), result);
    assert.deepEqual((await use("add")).data, {
      affected: 1,
      last_insert_id: Number(server.sql("SELECT max(id) FROM notes")),
    });
  });

  await t.test("a failure that a rollback cannot undo is in doubt", async (t) => {
    server.sql(`CREATE TABLE plain (n INT PRIMARY KEY) ENGINE = MyISAM;
DELIMITER //
CREATE PROCEDURE half() BEGIN INSERT INTO notes (text) VALUES ('half'); COMMIT; SIGNAL SQLSTATE '45000'; END//
CREATE PROCEDURE both_halves() BEGIN SELECT 1 AS one; SELECT 2 AS two; END//`);
    const write = { level: "execute" };
    const { use } = await serveStatements(t, database, {
      twice: ["INSERT INTO plain VALUES (1), (1)", {}, write],
      half: ["CALL half()", {}, write],
      two: ["CALL both_halves()", {}, write],
    }).serve();
    assertEnds(await use("twice"), "OUTCOME_UNKNOWN");
    assertEnds(await use("half"), "OUTCOME_UNKNOWN");
    const { data, note } = await use("two");
    assert.deepEqual(
      [data, note],
      [{ rows: [{ one: 1 }], truncated: true }, "The result was cut at its first set of rows; there are more rows."],
    );
  });

  await serverCases(t, database, server, () =>
    Number(server.sql("SELECT count(*) FROM information_schema.processlist WHERE state = 'User sleep'")),
  );
});
