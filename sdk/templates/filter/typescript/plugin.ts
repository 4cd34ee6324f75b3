import { accept, defineFilter, drop, pass } from "reeve-sdk/filter";

interface Settings {
  words?: string[];
}

export const { setup, filtering } = defineFilter(({ words = ["lunch", "coffee"] }: Settings) => ({
  check({ role, event }) {
    if (!event.author.human) return drop(`${event.author.name} is a bot`);
    if (role === "owner") return accept("an owner wrote it");
    const word = words.find((word) => event.text.includes(word));
    return word === undefined ? pass("it may be work") : drop(`it is about ${word}`);
  },
}));
