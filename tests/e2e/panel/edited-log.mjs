// One record of the device's log is edited on disk, and the panel says so.

import assert from "node:assert/strict";
import { openSync, readFileSync, writeSync } from "node:fs";
import { button, choose, sees, shoot, withBrowser } from "./kit.mjs";

const log = process.argv[2];

await withBrowser(async (open) => {
  const page = await open("auditor");
  await choose(page, "Audit log");
  await sees(page, "Verified.");
  const forged = page.getByRole("row").filter({ hasText: "Forged" });
  assert.equal(await forged.count(), 0);

  writeSync(openSync(log, "r+"), "pwd", readFileSync(log).indexOf("cat ./"));
  await button(page, "Verify again").click();
  await sees(page, "This log does not verify:");
  await forged.waitFor();
  await shoot(page, "edited-log");
  await forged.getByRole("link").click();
  await sees(page, "Do not trust this chain.");
});
