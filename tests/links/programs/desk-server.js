// The contract's upstream as an MCP server over stdio. It does not start while the file DOWN exists.

import { appendFileSync, existsSync } from "node:fs";

import { desk, overStdio } from "./tools.js";

const { ERA, EFFECTS, DOWN, PIDS } = process.env;
appendFileSync(PIDS, `${process.pid}\n`);
if (existsSync(DOWN)) process.exit(3);
console.log("A banner, which is no JSON");
process.stderr.write("x".repeat(1 << 20));
setInterval(() => {}, 1000);
overStdio(
  ERA,
  desk(EFFECTS, (name) => name === "lose" && process.exit(1)),
);
