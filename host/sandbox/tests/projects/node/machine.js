const assert = require("node:assert");
const { once } = require("node:events");
const fs = require("node:fs");
const http = require("node:http");
const os = require("node:os");
const { test } = require("node:test");

// Web frameworks refuse to serve a file that has one.
test("no folder above the project begins with a dot", () => assert(!__dirname.includes("/.")));

test("the user has an account", () => fs.accessSync(os.userInfo().homedir, fs.constants.W_OK));

test("the machine can be described", () => {
  assert(os.cpus().length && os.totalmem() && os.networkInterfaces().lo && process.memoryUsage().rss);
});

test("a server is reached on localhost", async () => {
  const server = http.createServer((_, response) => response.end("served")).listen(0);
  await once(server, "listening");
  const response = await fetch(`http://localhost:${server.address().port}`);
  assert.equal(await response.text(), "served");
  server.close();
});

test("a change to a file is noticed", async () => {
  const watcher = fs.watch(".");
  fs.writeFileSync("changed", "");
  await once(watcher, "change");
  watcher.close();
});
