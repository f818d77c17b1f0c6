// A Host in Node.js, on the daemon's socket protocol. It has one Session and a scripted model.
//
//   node examples/node_host.mjs "$(wakeon status --json | jq -r .socket)" session.json
//   wakeon signal approved
//
// Kill it or the daemon at any moment and start it again: there is still one follow-up.
import { randomUUID } from "node:crypto";
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { createConnection } from "node:net";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const [socketPath, statePath] = process.argv.slice(2);
if (!statePath) {
  console.error("Usage: node node_host.mjs SOCKET STATE_FILE");
  process.exit(2);
}

const APPROVAL = { source: "signal", resource: { name: "approved" }, condition: { type: "received" } };

function scriptedModel(turn) {
  return turn.wakeId ? { text: "The release was approved." } : { tool: "WaitForEvent", input: APPROVAL };
}

const session = existsSync(statePath)
  ? JSON.parse(readFileSync(statePath, "utf8"))
  : { id: randomUUID(), turns: [{ id: randomUUID(), prompt: "Tell me when the release is approved." }] };

function save() {
  writeFileSync(`${statePath}.new`, JSON.stringify(session), { flush: true });
  renameSync(`${statePath}.new`, statePath);
}

const openTurn = () => session.turns.find((turn) => turn.answer === undefined);

// The wake's id and its Turn are saved together, before the answer. That makes it exactly one.
function admit({ wake, text }) {
  if (wake.sessionId !== session.id) return { answer: "refused", reason: "the Session is gone" };
  if (session.turns.some((turn) => turn.wakeId === wake.id)) return { answer: "admitted" };
  if (openTurn()) return { answer: "busy" };
  // A real Host gives a Turn whose mode is "analyze" only its read-only tools.
  session.turns.push({ id: wake.turnId, wakeId: wake.id, mode: wake.mode, prompt: text });
  save();
  return { answer: "admitted" };
}

async function runTurn(turn, call) {
  const reply = scriptedModel(turn);
  const caller = { sessionId: session.id, turnId: turn.id };
  // The key makes a Turn that is run again after a crash wait only once.
  const tool = reply.tool && { name: reply.tool, arguments: reply.input, caller, key: turn.id };
  turn.answer = tool ? (await call("callTool", tool)).text : reply.text;
  save();
  console.log(turn.answer);
  await call("sessionIdle", { sessionId: session.id });
}

// One connection, until it drops. Both sides make calls on it.
function serve() {
  const socket = createConnection(socketPath);
  const send = (message) => socket.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  const calls = new Map();
  let lastId = 0;
  const call = (method, params) =>
    new Promise((resolve, reject) => {
      calls.set(++lastId, { resolve, reject });
      send({ id: lastId, method, params });
    });

  let work = Promise.resolve();
  const next = (step) => {
    work = work.then(step).catch((error) => socket.destroy(error));
  };
  const runOpenTurn = () => openTurn() && runTurn(openTurn(), call);

  const lines = createInterface({ input: socket });
  lines.on("error", (error) => console.error(`${error.message}. Connecting again.`));
  lines.on("line", (line) => {
    const { id, method, params, result, error } = JSON.parse(line);
    if (method === "admit") {
      send({ id, result: admit(params) });
      next(runOpenTurn);
    } else if (method === undefined) {
      if (error) calls.get(id).reject(new Error(error.message));
      else calls.get(id).resolve(result);
      calls.delete(id);
    }
  });

  next(async () => {
    const { protocol } = await call("hello", {});
    if (protocol !== 1) throw new Error(`The daemon speaks protocol ${protocol}, not 1`);
    await call("attach", { name: `node-host-${session.id}` });
    await runOpenTurn();
  });
  return new Promise((resolve) => socket.on("close", resolve));
}

save();
for (;;) {
  await serve();
  await sleep(1000);
}
