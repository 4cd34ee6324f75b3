import { defineWorker } from "reeve-sdk/worker";

interface Settings {
  prompt?: string;
}

// The standard loop needs only `instructions`. The rest are hooks.
export const { setup, stepping } = defineWorker(({ prompt }: Settings) => ({
  instructions: prompt ?? "Plan the task, do it with your tools, and report what you found.",

  tools: [
    {
      name: "plan",
      description: "Say what you will do.",
      parameters: { type: "object", properties: { steps: { type: "string" } } },
    },
  ],

  beforeCall(call, notes) {
    if (call.name === "plan") {
      notes.planned = true;
      return { text: "Go ahead.", failed: false };
    }
    if (call.name !== "report" && !notes.planned) return { text: "Call `plan` first.", failed: true };
    return undefined;
  },

  afterCall(_call, outcome) {
    if (outcome.failed) outcome.text += "\nDoes your plan still hold?";
  },
}));
