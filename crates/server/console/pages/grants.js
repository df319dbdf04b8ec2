// The grants that are in force, of those that this person may revoke.

import { get, hasStatus, path, post } from "../lib/api.js";
import { fill, h, joined } from "../lib/dom.js";
import { sentence, t } from "../lib/i18n.js";
import { href } from "../lib/router.js";
import { asker } from "../parts/approval-details.js";
import { viewSwitch } from "../parts/approval-filters.js";
import { attempt, problemLine, refreshButton } from "../parts/controls.js";
import { ago, badge, facts, pageHead } from "../parts/layout.js";
import { empty } from "../parts/states.js";
import { literal, name } from "../parts/values.js";

/** @import { Grant } from "../lib/approval-types.js" */

/**
 * @param {Grant} grant
 * @returns {Promise<string>} What has come of it.
 */
const revoke = ({ id }) =>
  post(path`grants/${id}/revoke`).then(
    () => t("Revoked"),
    (error) => (hasStatus(error, 404) ? t("Already ended, or not yours to revoke") : Promise.reject(error)),
  );

/** @param {Grant} grant */
function grantPanel(grant) {
  const problem = problemLine();
  const onclick = attempt(problem, async () => {
    const text = await revoke(grant);
    element.focus({ preventScroll: true });
    fill(action, badge("plain", text));
  });
  const action = h("div.row", { role: "status" }, h("button.button", { onclick }, t("Revoke")));
  const same = Object.entries(grant.same).map(([key, value]) => h("p", h("code", key), " ", literal(value)));
  const origin = h("a", { href: href("approvals", grant.call_id) }, t("Open the call"));
  const element = /** @type {HTMLElement} */ (
    h(
      "article.panel.grant",
      { tabindex: -1, "data-stop": true, "aria-label": grant.tool },
      h("header", h("h2", grant.tool), action),
      facts([
        [t("Caller"), asker(grant)],
        [t("Session"), grant.session ? name(grant.session) : t("Any")],
        [t("Arguments"), same.length ? same : t("Any")],
        [t("Given by"), joined([name(grant.by), ago(grant.given_at), origin], " · ")],
      ]),
      h("p.terms", h("span", sentence("Expires {when}", { when: ago(grant.expires_at) }))),
      problem,
    )
  );
  return element;
}

/** @type {import("../lib/router.js").Page} */
export async function grantsPage({ query }) {
  /** @type {{ grants: Grant[] }} */
  const { grants } = await get("grants");
  const nothing = empty("check", t("No grant is in force"), t("A grant approves later calls of one kind, for a time."));
  return h(
    "div.narrow.stack",
    pageHead(t("Approvals")),
    h("div.views", viewSwitch(query), refreshButton()),
    grants.length ? grants.map(grantPanel) : h("div.panel", nothing),
  );
}
