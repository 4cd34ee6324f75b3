import { decode } from "reeve-sdk/common";
import { defineTool, ToolError } from "reeve-sdk/tool";

const MOST_BYTES = 1 << 20;

export const { setup, calling } = defineTool(() => [
  {
    name: "count_words",
    description: "Counts the words in a file.",
    parameters: { type: "object", properties: { path: { type: "string" } }, required: ["path"] },
    needs: ["read"],

    call({ path }, device) {
      if (typeof path !== "string") throw new ToolError("Wrong argument `path`: expected a string.");
      const file = device.read(path, 0, MOST_BYTES);
      if (file.size > file.bytes.length) throw new ToolError(`${path} is too large.`);
      return `Words in ${path}: ${decode(file.bytes).split(/\s+/).filter(Boolean).length}`;
    },
  },
]);
