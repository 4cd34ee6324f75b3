/** Uses the parts of the SDK that the template does not. */

import { defineChannel, Retry } from "reeve-sdk/channel";
import { decode, header, Problem } from "reeve-sdk/common";

export const { setup, translating } = defineChannel(({ own_user: name = "reeve" }: { own_user?: string }) => {
  if (!name) throw new Problem(["own_user"], "it is empty");
  return {
    receive(input, state) {
      if (input.kind === "throw") throw new Error("asked to");
      console.log("printed", input.now);
      console.warn("warned");
      return {
        events: [
          {
            key: "key",
            kind: "edit",
            thread: "thread",
            group: "group",
            audience: input.secrets.includes("token") ? { private: "two" } : "public",
            author: { id: "id", name, human: true, own: false },
            text: decode(input.body),
            time: "2030-01-02T03:04:05Z",
            replyTo: { to: [1, 2] },
            data: { title: header(input.meta, "X-Title") },
          },
        ],
        skipped: ["why"],
        actions: [
          { kind: "timer", after_ms: 5 },
          { kind: "respond", json: { ok: true } },
          { kind: "connect", url: "wss://chat.example" },
          { kind: "frame", text: "hi" },
          { kind: "frame", base64: "/w==" },
          { kind: "restart" },
        ],
        state: { count: ((state as { count: number } | null)?.count ?? 0) + 1 },
      };
    },

    deliver({ kind, data, maybeSent }, state, service) {
      const wait = header(service.send({ method: "GET", path: "/busy" }).headers, "Retry-After");
      if (wait) throw new Retry("busy", Number(wait) * 1000);
      const [{ to }, { count }] = [data as { to: string }, state as { count: number }];
      return `${kind} ${to} ${maybeSent ? "again" : "first"} ${count}`;
    },
  };
});
