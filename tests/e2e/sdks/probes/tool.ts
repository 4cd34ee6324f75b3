/** Asks the device for all that it can do. */

import { decode } from "reeve-sdk/common";
import { defineTool } from "reeve-sdk/tool";

export const { setup, calling } = defineTool(() => [
  {
    name: "all",
    description: "Does all.",
    parameters: { type: "object" },
    needs: ["read", "write", "run", "http", "publish"],

    call(args, device) {
      if (args.throw) throw new Error("asked to");
      const chunk = device.read("a", 1, 2);
      const [entry] = device.entries("b", 3).entries;
      const [hit] = device.search("c", "d").found;
      device.write("e", chunk.bytes);
      const [ended, slow] = [device.run("f"), device.run("g", 4)];
      const url = "https://h.example";
      const response = device.http({ method: "PUT", url, headers: [["i", "j"]], body: "k", credential: "l" });
      const seen = [chunk.size, entry?.path, entry?.kind, entry?.size, hit?.path, hit?.line, hit?.text, ended.code];
      seen.push(ended.output, slow.timedOut && slow.code === undefined ? "late" : "in time");
      seen.push(response.status, response.headers[0]?.[1], decode(response.body), device.publish());
      return seen.join(" ");
    },
  },
]);
