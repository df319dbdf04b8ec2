// Shown in place of any page while nobody is signed in. The address stays, and so does the way to a held call.

import { ApiError, hasStatus, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { currentRoute } from "../lib/router.js";
import { keepTarget, session, signIn } from "../lib/session.js";
import { wording } from "../lib/terms.js";
import { attempt, field, problemLine } from "../parts/controls.js";
import { preferences } from "../parts/preferences.js";
import { logo } from "../parts/shell.js";
import { prose } from "../parts/values.js";

/** @type {import("../lib/terms.js").Terms} */
const PROVIDER_ERRORS = {
  refused: ["The sign-in was refused."],
  expired: ["The sign-in took too long. Try again."],
  unavailable: ["The identity provider is not answering."],
};

/** @param {unknown} error */
function inOwnWords(error) {
  if (hasStatus(error, 401)) throw new ApiError(401, t("This key is not valid."));
  if (hasStatus(error, 403)) throw new ApiError(403, t("This key is an agent's. Only a person can sign in."));
  throw error;
}

export function signInPage() {
  const key = h("input", { id: "key", type: "password", required: true, autocomplete: "current-password" });
  const problem = problemLine();
  const { error } = currentRoute().query;
  if (Object.hasOwn(PROVIDER_ERRORS, error)) fill(problem, wording(PROVIDER_ERRORS, error));
  else if (session.hasEnded) fill(problem, t("Your session has ended. Sign in again."));

  const providers = session.issuers.map((issuer) =>
    h(
      "a.button",
      { href: path`console/oidc/start/${issuer}`, onclick: keepTarget },
      t("Continue with {issuer}", { issuer }),
    ),
  );
  return h(
    "main.alone",
    h(
      "form.sign-in.stack",
      { method: "post", onsubmit: attempt(problem, () => signIn(key.value.trim()).catch(inOwnWords)) },
      logo(),
      h("div", h("h1", t("Sign in to Agent-Reach")), h("p.muted", session.gateway)),
      providers.length > 0 && [providers, h("p.or", t("or"))],
      field(t("Your key"), key),
      problem,
      h("button.button.primary", t("Sign in")),
      h("small", prose(t("Use a person's key, not an agent's. An operator makes one with `reach key create`."))),
    ),
    h("div.row", preferences()),
  );
}
