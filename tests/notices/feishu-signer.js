// Seals and signs each line's event as Feishu does, and says what the official SDK reads in that request.
import { createCipheriv, createHash, randomBytes } from "node:crypto";
import { createInterface } from "node:readline";
import lark from "@larksuiteoapi/node-sdk";

const [encryptKey, verificationToken] = process.argv.slice(2);
const logger = Object.fromEntries(["error", "warn", "info", "debug", "trace"].map((level) => [level, () => {}]));
const dispatcher = new lark.EventDispatcher({ encryptKey, verificationToken, logger }).register({
  "card.action.trigger": (event) => event,
});
const sha256 = (text) => createHash("sha256").update(text).digest();

for await (const line of createInterface({ input: process.stdin })) {
  const { event, time, signingKey } = JSON.parse(line);
  const iv = randomBytes(16);
  const cipher = createCipheriv("aes-256-cbc", sha256(encryptKey), iv);
  const data = {
    encrypt: Buffer.concat([iv, cipher.update(JSON.stringify(event)), cipher.final()]).toString("base64"),
  };
  const [body, nonce] = [JSON.stringify(data), randomBytes(8).toString("hex")];
  const headers = {
    "content-type": "application/json",
    "x-lark-request-timestamp": time,
    "x-lark-request-nonce": nonce,
    "x-lark-signature": sha256(time + nonce + signingKey + body).toString("hex"),
  };
  const read =
    event.type === "url_verification"
      ? lark.generateChallenge(data, { encryptKey }).challenge
      : await dispatcher.invoke(Object.assign(Object.create({ headers }), data));
  console.log(JSON.stringify({ headers, body, read: read ?? null }));
}
