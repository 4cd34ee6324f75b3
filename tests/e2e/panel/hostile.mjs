// Markup, scripts, terminal escapes and direction controls, in an event, a title, a report and a tool's output.

import assert from "node:assert/strict";
import { button, go, sees, shoot, taskTitled, withBrowser } from "./kit.mjs";

const MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>";
const ESCAPES = String.raw`\u{1b}[31mred\u{7} \u{202e}gnp.exe`;

await withBrowser(async (open) => {
  const page = await open("owner");
  const { id, trigger, device } = await taskTitled("title");
  const pages = [
    ["", "<b>title</b>"],
    ["tasks", "<b>title</b>"],
    [`tasks/${id}`, `${MARKUP} output ${ESCAPES}`],
    [`tasks/${id}`, `${MARKUP} report`],
    [`tasks/${id}?tab=diff`, `+${MARKUP} output ${ESCAPES}`],
    [`tasks/${id}?tab=jobs`, "<i>name.txt"],
    ["triggers", `${MARKUP} event`],
    [`triggers/${trigger}`, `${MARKUP} event`],
    ["grants", "<b>title</b>"],
    ["audit", "<i>name.txt"],
    [`chain/${device}?task=${id}`, `${MARKUP} event`],
    ["memory", "<img src=x onerror=alert(1)> note"],
    ["%zz<b>", "There is no such page"],
  ];
  for (const [index, [address, text]] of pages.entries()) {
    await go(page, address);
    await sees(page, text);
    await shoot(page, `hostile-${index}`);
    assert.equal(await page.locator("main :is(img, script, b, i)").count(), 0, address);
    assert.doesNotMatch((await page.locator("body").textContent()) + (await page.title()), /(?![\t\n])[\p{Cc}\p{Bidi_Control}]/u, address);
    const addresses = await page.locator("a").evaluateAll((links) => links.map((link) => link.getAttribute("href")));
    assert.deepEqual(addresses.filter((href) => !/^(#\/|https?:\/\/)/.test(href)), [], address);
  }

  await go(page, `triggers/${trigger}`);
  assert.equal(await page.getByRole("link", { name: "https://docs.example/page" }).first().getAttribute("rel"), "noopener noreferrer");
  await go(page, "memory");
  await button(page, "Correct").click();
  assert.equal(await page.getByRole("dialog").getByRole("textbox").inputValue(), "<img src=x onerror=alert(1)> note");
});
