// The adapter's tests again, with the oldest major version that it accepts.

import { register } from "node:module";

register("./ai-6-hooks.js", import.meta.url);
await import("./ai-sdk.test.js");
