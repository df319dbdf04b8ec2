// The contract's upstream as a program.

import { json } from "node:stream/consumers";

import { act } from "../desk.js";

const { REACH_OPERATION, EFFECTS, KEY } = process.env;
setInterval(() => {}, 1000);
try {
  const text = await act(REACH_OPERATION, (await json(process.stdin)).text, { effects: EFFECTS, credential: KEY });
  if (REACH_OPERATION === "lose") process.exit(1);
  process.stdout.write(JSON.stringify({ text }), () => process.exit(0));
} catch ({ message }) {
  process.stderr.write(message, () => process.exit(65));
}
