// Daytona's JavaScript SDK, unmodified, against the server that the environment names.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";

import * as sdk from "@daytonaio/sdk";

assert.match(process.env.DAYTONA_API_URL, /^http:\/\/127\.0\.0\.1:/);
const daytona = new sdk.Daytona();

async function runs({ process: remote }) {
  const reply = await remote.executeCommand("echo 1; echo 2 >&2; echo $PWD $W; exit 3", "/tmp", { W: "w" });
  assert.deepEqual([reply.exitCode, reply.result], [3, "1\n2\n/tmp w\n"]);
  await assert.rejects(remote.executeCommand("sleep 60", undefined, undefined, 1), (error) => {
    return error instanceof sdk.DaytonaTimeoutError && /limit of 1 s/.test(error.message);
  });
  const code = "const n: number = 6; console.log(n * 7, process.argv.slice(1), process.env.W)";
  for (const text of [code, `import "node:fs"; await 0; ${code}`]) {
    const run = await remote.codeRun(text, { argv: ["a b"], env: { W: "w" } });
    assert.deepEqual([run.result, run.artifacts.charts], ["42 [ 'a b' ] w\n", []]);
  }
  await assert.rejects(remote.codeRun("for (;;);", {}, 1), sdk.DaytonaTimeoutError);
}

async function interpreter({ codeInterpreter: cells }) {
  const heard = [];
  const context = await cells.createContext("/tmp");
  const result = await cells.runCode("import os; k = os.getcwd(); print(os.environ['W'], end=''); 1 / 0", {
    context,
    envs: { W: "日" },
    onStdout: ({ output }) => heard.push(output),
    onError: ({ name }) => heard.push(name),
  });
  assert.deepEqual([result.stdout, heard], ["日", ["日", "ZeroDivisionError"]]);
  await assert.rejects(cells.runCode("while 1: pass", { context, timeout: 1 }), sdk.DaytonaTimeoutError);
  assert.equal((await cells.runCode("print(k)", { context })).stdout, "/tmp\n");
  assert.deepEqual(await cells.listContexts(), [context]);
  await cells.deleteContext(context);
}

async function sessions({ process: remote }) {
  await remote.createSession("s");
  const command = "read A; echo $A >&2";
  const { cmdId } = await remote.executeSessionCommand("s", {
    command,
    runAsync: true,
    suppressInputEcho: true,
  });
  const heard = ["", ""];
  const followed = remote.getSessionCommandLogs(
    "s",
    cmdId,
    (text) => (heard[0] += text),
    (text) => (heard[1] += text),
  );
  await remote.sendSessionCommandInput("s", cmdId, "typed");
  await followed;
  assert.deepEqual(heard, ["", "typed\n"]);
  assert.equal((await remote.executeSessionCommand("s", { command: "echo $A" })).stdout, "typed\n");

  let screen = "";
  const terminal = await remote.createPty({
    id: "t",
    cols: 90,
    rows: 9,
    envs: { W: "w" },
    onData: (data) => (screen += Buffer.from(data)),
  });
  await terminal.sendInput("echo $(stty size) $W; exit 4\n");
  assert.equal((await terminal.wait()).exitCode, 4);
  assert.match(screen, /9 90 w/);
  await terminal.disconnect();
}

async function files({ fs, git }) {
  const name = "repo/売上 #2 100%+é.csv";
  const content = Buffer.from([0, 255, 13, 10]);
  await git.init("repo");
  await fs.uploadFiles([
    { source: content, destination: name },
    { source: Buffer.alloc(0), destination: "empty" },
  ]);
  assert.deepEqual(await fs.downloadFile(name), content);
  assert.equal((await fs.downloadFile("empty")).length, 0);
  await assert.rejects(fs.downloadFile("absent"), sdk.DaytonaNotFoundError);
  assert.equal((await git.status("repo")).fileStatus[0].name, name.slice("repo/".length));
}

async function lifecycle(sandbox) {
  await sandbox.setLabels({ made: "in node" });
  await sandbox.stop();
  await sandbox.start();
  const copy = await sandbox.fork();
  assert.equal(
    (await copy.process.codeRun("console.log(require('fs').existsSync('empty'))")).result,
    "true\n",
  );
  await copy.delete();
  const listed = [];
  for await (const each of daytona.list({ labels: { made: "in node" } })) listed.push(each.id);
  assert.deepEqual(listed, [sandbox.id]);
}

async function charts() {
  const sandbox = await daytona.create();
  const { artifacts } = await sandbox.process.codeRun(
    "import matplotlib.pyplot as p; p.bar(['u'], [2]); p.show()",
  );
  assert.deepEqual([artifacts.charts[0].type, artifacts.charts[0].elements[0].value], ["bar", "2"]);
  await sandbox.delete();
}

const sandbox = await daytona.create({ language: "typescript" });
await Promise.all([runs, interpreter, sessions, files, charts].map((check) => check(sandbox)));
await lifecycle(sandbox);
console.log("done");
