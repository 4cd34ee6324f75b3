import { defineChannel, Malformed, Refused, Retry } from "reeve-sdk/channel";
import { decode, parseObject } from "reeve-sdk/common";

interface Settings {
  own_user?: string;
}

export const { setup, translating } = defineChannel(({ own_user: ownUser = "reeve" }: Settings) => ({
  receive(input) {
    if (input.kind !== "webhook" && input.kind !== "inspect") return {};
    const { id, room, user, text } = parseObject(decode(input.body)) ?? {};
    if (typeof id !== "string" || typeof room !== "string" || typeof user !== "string" || typeof text !== "string") {
      throw new Malformed("not a post: it needs the strings id, room, user and text");
    }
    const own = user === ownUser;
    const author = { id: user, name: user, human: !own, own };
    const addressed = text.includes(`@${ownUser}`);
    return {
      events: [{ key: id, thread: room, group: room, audience: "team", author, text, addressed, replyTo: room }],
    };
  },

  deliver(message, _state, service) {
    const { status, body } = service.send({
      method: "POST",
      path: "/messages",
      // With the key, the service posts a repeated attempt only once.
      headers: [
        ["content-type", "application/json"],
        ["idempotency-key", message.id],
      ],
      body: JSON.stringify({ room: message.replyTo, text: message.text }),
      credential: "token",
    });
    if (status === 429 || status >= 500) throw new Retry(`the service answered ${status}`);
    if (status >= 300) throw new Refused(`the service answered ${status}`);
    return decode(body);
  },
}));
