// The machines on which tasks act.

import { may, path, post, read, withQuery } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { fromNow, sentence } from "../lib/format.js";
import { button, confirmed, dialog, field, showOnce } from "../parts/controls.js";
import { emblem, icon } from "../parts/icons.js";
import { badge, chip, empty, facts, meta, notice, page } from "../parts/layout.js";
import { withCode } from "../parts/text.js";

/** @type {Record<string, Tone>} */
const TONES = { online: "good", offline: "plain", stopped: "warn", revoked: "bad" };

function invite() {
  const fields = [
    field("Name", h("input", { name: "name", placeholder: "Optional" })),
    field("This host's address", h("input", { name: "url", type: "url", required: true, value: location.origin }), "As the machine will reach it."),
  ];
  dialog("Invite a device", fields, {
    label: "Invite",
    async submit({ name, url }) {
      const { invitation, expires } = await post("/invitations", { url, name: name || null });
      showOnce("Invitation", `On the machine, run \`reeve-daemon join -\` and paste this. It works once, and expires ${fromNow(expires)}.`, invitation);
    },
  });
}

/** @param {Device} device */
const card = ({ id, name, state, local, workspaces, sandbox, problems }) =>
  h("article.card.padded.stack", { key: name },
    h("div.card-head", emblem("device", TONES[state]), h("div.words", h("h2", name), meta(local ? "Beside the host" : "Remote")), badge(sentence(state), TONES[state])),
    problems.map((problem) => notice("bad", withCode(problem))),
    facts([["Workspaces", workspaces.length ? workspaces.map(chip) : "None"], ["Sandbox", sandbox || "None"], ["Id", id && h("code", id)]]),
    state !== "revoked" && h("div.actions",
      id && may.oversee() && h("a.button", { href: withQuery("#/audit", { device: id }) }, icon("log"), "Audit log"),
      may.govern() && !local && confirmed("Revoke", `Revoke ${name}?`, "It is cut off, and needs a new invitation to return.", () => post(path`/devices/${id ?? name}/revoke`))));

export async function devices() {
  const all = await read.devices();
  const heading = {
    about: "Each device's own policy has the last word on what a task may do there.",
    actions: may.govern() && button("Invite a device", invite, { kind: "primary", symbol: "plus" }),
  };
  return page("Devices", heading,
    all.length ? h("div.cards", all.map(card)) : empty("device", "No devices yet", "Until an owner invites one, tasks can read no file and run no command."));
}
