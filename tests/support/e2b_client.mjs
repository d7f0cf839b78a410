// Drives the npm SDKs of E2B against the server that the environment names.
import assert from "node:assert/strict";
import { Blob } from "node:buffer";
import { Sandbox } from "@e2b/code-interpreter";
import { CommandExitError, FileNotFoundError, Sandbox as PlainSandbox, TimeoutError } from "e2b";

for (const name of ["E2B_API_URL", "E2B_SANDBOX_URL"]) {
  assert.equal(new URL(process.env[name]).hostname, "127.0.0.1");
}

async function commands(box) {
  assert.equal((await box.commands.run("echo $USER $PWD $V")).stdout, "user /home/user v\n");
  const failed = await box.commands.run("echo e >&2; exit 3").catch((error) => error);
  assert.ok(failed instanceof CommandExitError);
  assert.deepEqual([failed.exitCode, failed.stderr], [3, "e\n"]);
  await assert.rejects(box.commands.run("sleep 600", { timeoutMs: 500 }), TimeoutError);

  const first = await box.commands.run("cat", { background: true, stdin: true });
  assert.ok((await box.commands.list()).some(({ pid }) => pid === first.pid));
  await first.disconnect();
  const second = await box.commands.connect(first.pid);
  await box.commands.sendStdin(first.pid, "ty");
  const input = box.commands.streamInput(first.pid);
  for (const letter of "ped") await input.send(letter);
  await input.close();
  await box.commands.closeStdin(first.pid);
  assert.equal((await second.wait()).stdout, "typed");

  let screen = "";
  const onData = (bytes) => (screen += String.fromCharCode(...bytes));
  const terminal = await box.pty.create({ cols: 80, rows: 24, onData });
  await box.pty.resize(terminal.pid, { cols: 111, rows: 33 });
  await box.pty.sendInput(terminal.pid, new globalThis.TextEncoder().encode("stty size; exit\n"));
  await terminal.wait();
  assert.match(screen, /33 111/);
}

async function files(box) {
  const names = ['d/売上 "q" 100%+é', "d/sub/b"];
  await box.files.write(names.map((path) => ({ path, data: path })));
  for (const name of names) assert.equal(await box.files.read(name), name);
  const bytes = Uint8Array.from({ length: 300000 }, (_, index) => index);
  await box.files.write("binary", new Blob([bytes]).stream(), { gzip: true, metadata: { k: "v" } });
  assert.deepEqual(await box.files.read("binary", { format: "bytes" }), bytes);
  const moved = await box.files.rename("binary", "d/moved");
  assert.deepEqual([moved.path, moved.size, moved.metadata], ["/home/user/d/moved", 300000, { k: "v" }]);
  assert.equal((await box.files.list("d", { depth: 2 })).length, 4);
  assert.equal(await (await globalThis.fetch(await box.downloadUrl("d/sub/b"))).text(), "d/sub/b");

  const seen = Promise.withResolvers();
  const watch = await box.files.watchDir("d", seen.resolve);
  await box.files.remove("d/moved");
  const event = await seen.promise;
  assert.deepEqual([event.type, event.name], ["remove", "moved"]);
  await watch.stop();
  assert.equal(await box.files.exists("d/moved"), false);
  await assert.rejects(box.files.read("d/moved"), FileNotFoundError);
}

async function interpreter(box) {
  assert.deepEqual((await box.runCode("x = 6; print('a', 'b')")).logs.stdout, ["a b\n"]);
  await assert.rejects(box.runCode("while True: pass", { timeoutMs: 500 }), TimeoutError);
  assert.equal((await box.runCode("x * 7")).text, "42");
  assert.equal((await box.runCode("1 / 0")).error.name, "ZeroDivisionError");
  const { results } = await box.runCode("import matplotlib.pyplot as p; p.pie([1, 3]); p.show()");
  assert.deepEqual([results[0].chart.type, results[0].chart.elements[1].angle], ["pie", 270]);
  const context = await box.createCodeContext({ language: "javascript" });
  assert.equal((await box.runCode("6 * 7", { context })).text, "42");
  await box.removeCodeContext(context);
}

async function lifetime(box) {
  assert.match(box.getHost(80), /^80-[a-z0-9]+\.[0-9a-f]{32}\.localhost:\d+$/);
  const [info] = await PlainSandbox.list({ query: { metadata: { "a b": "c&d" } } }).nextItems();
  assert.equal(info.sandboxId, box.sandboxId);
  assert.deepEqual([await box.pause(), await box.isRunning()], [true, false]);
  await PlainSandbox.connect(box.sandboxId);
  assert.equal((await box.runCode("x")).text, "6");
  const [fork] = await box.fork();
  const restored = await PlainSandbox.create((await box.createSnapshot({ name: "npm" })).snapshotId);
  for (const copy of [fork, restored]) assert.equal(await copy.files.read("d/sub/b"), "d/sub/b");
  assert.equal(await PlainSandbox.deleteSnapshot("npm"), true);
  assert.equal((await box.getMetrics())[0].memTotal, 2 ** 30);

  const running = await box.commands.run("sleep 600", { background: true });
  await box.kill();
  await assert.rejects(running.wait(), TimeoutError);
  assert.equal(await PlainSandbox.kill(box.sandboxId), false);
}

const box = await Sandbox.create({ envs: { V: "v" }, metadata: { "a b": "c&d" } });
for (const part of [commands, files, interpreter, lifetime]) await part(box);
console.log("all passed");
