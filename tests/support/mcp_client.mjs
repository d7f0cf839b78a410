// Drives Sandlot with an official TypeScript client, and prints what it saw as JSON.
// Usage: mcp_client.mjs sdk|client|client-auto PROGRAM|URL SLOW_COMMAND

const [kind, target, slowCommand] = process.argv.slice(2);

async function load() {
  if (kind !== "sdk") {
    return { ...(await import("@modelcontextprotocol/client")), ...(await import("@modelcontextprotocol/client/stdio")) };
  }
  const parts = ["client/index", "client/stdio", "client/streamableHttp", "shared/protocol"].map(
    (name) => import(`@modelcontextprotocol/sdk/${name}.js`),
  );
  return Object.assign({}, ...(await Promise.all(parts)));
}

const { Client, StdioClientTransport, StreamableHTTPClientTransport, DEFAULT_REQUEST_TIMEOUT_MSEC } = await load();
const headers = { Authorization: `Bearer ${process.env.SANDLOT_API_KEY}` };
const transport = target.startsWith("http://")
  ? new StreamableHTTPClientTransport(new URL(target), { requestInit: { headers } })
  : new StdioClientTransport({ command: target, args: ["mcp"], env: process.env });
const settings = kind === "client-auto" ? { versionNegotiation: { mode: "auto" } } : {};
const client = new Client({ name: "test", version: "1" }, settings);
await client.connect(transport);

function call(name, args, options) {
  const params = { name, arguments: args };
  return kind === "sdk" ? client.callTool(params, undefined, options) : client.callTool(params, options);
}

const seen = { tools: (await client.listTools()).tools.map((tool) => tool.name) };
seen.instructions = client.getInstructions();
seen.timeoutMs = DEFAULT_REQUEST_TIMEOUT_MSEC;
seen.run = await call("run_code", { code: "import matplotlib.pyplot as p; p.plot([1]); open('a.txt', 'w').write('hi')" });
seen.file = (await client.readResource({ uri: seen.run.content.at(-1).uri })).contents[0].text;
seen.failure = await call("run_shell", { command: "exit 3" });

const abort = new AbortController();
const onprogress = ({ message }) => message === "begun" && abort.abort();
const slow = call("run_shell", { command: `echo begun; ${slowCommand}` }, { signal: abort.signal, onprogress });
seen.cancelled = await slow.then(() => false, () => abort.signal.aborted);
seen.after = await call("run_shell", { command: "while pgrep -x sleep; do :; done >/dev/null", timeout: 15 });
await client.close();
console.log(JSON.stringify(seen));
