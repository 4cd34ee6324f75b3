// With no mouse, and while the host changes under one's hands.

import assert from "node:assert/strict";
import { api, button, heading, region, rowWith, sees, shoot, taskTitled, withBrowser } from "./kit.mjs";

await withBrowser(async (open) => {
  const page = await open("owner");
  const { keyboard } = page;
  const focused = () => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent);
  const tabTo = async (name) => {
    for (let presses = 0; (await focused()) !== name; presses++) {
      assert(presses < 60, `Tab never reaches ${name}`);
      await keyboard.press("Tab");
    }
  };

  await keyboard.press("Tab");
  assert.equal(await focused(), "Skip to content");
  await keyboard.press("Enter");
  await page.locator("main:focus").waitFor();

  await keyboard.press("?");
  await sees(page.getByRole("dialog"), "Search or write");
  await shoot(page, "dialog-shortcuts");
  await keyboard.press("Escape");
  await keyboard.type("gp");
  await heading(page, "People").waitFor();
  await tabTo("New token");
  await keyboard.press("Enter");
  await page.getByLabel("What it is for").and(page.locator(":focus")).waitFor();
  await keyboard.press("Escape");
  assert.equal(await focused(), "New token");
  await keyboard.type("gn");
  await heading(page, "Needs you").waitFor();

  // A card above the answer goes and one below it comes, while the answer is half typed.
  await page.setViewportSize({ width: 1360, height: 400 });
  await keyboard.press("/");
  await keyboard.type("Once, going by the");
  const top = async () => Math.round((await page.getByLabel("Your answer").boundingBox()).y);
  await page.evaluate(() => document.activeElement.scrollIntoView({ block: "center" }));
  const before = await top();
  const soak = await taskTitled("soak");
  await api(`tasks/${soak.id}/pause`, {});
  await sees(region(page, "Held up"), "Run the soak test");
  assert.equal(await top(), before);
  await api(`approvals/${(await api("approvals")).items[0].id}`, { answer: "deny" });
  await region(page, "Approvals").waitFor({ state: "detached" });
  await keyboard.type(" total");
  assert.equal(await page.getByLabel("Your answer").inputValue(), "Once, going by the total");
  await keyboard.press("Enter");
  await rowWith(region(page, "Ended lately"), "sales tax").waitFor();
  assert.match(JSON.stringify(await api(`tasks/${(await taskTitled("sales tax")).id}/transcript`)), /Once, going by the total/);

  await tabTo("Resume");
  await keyboard.press("Enter");
  await rowWith(region(page, "Running now"), "soak test").waitFor();

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);
  await button(page, "Light theme").press("Enter");
  await page.reload();
  await heading(page, "Needs you").waitFor();
  assert.equal(await background(), light);
});
