// Written by `wakeon install opencode`. Gives opencode the hooks that the other clients have.
import { spawn } from "node:child_process"
import { randomUUID } from "node:crypto"

const SETTINGS = "@SETTINGS@"
const RING = 2

function hook(name, event, onSpawn) {
  return new Promise((resolve) => {
    const child = spawn(SETTINGS.hook, ["opencode", name], { stdio: ["pipe", "pipe", "ignore"] })
    let output = ""
    child.stdout.setEncoding("utf8").on("data", (chunk) => (output += chunk))
    child.on("error", () => resolve({ code: 1 }))
    child.on("close", (code) => resolve({ code, output }))
    child.stdin.on("error", () => {}).end(JSON.stringify(event))
    onSpawn?.(child)
  }).then(({ code, output }) => ({ code, ...(code === 0 && output ? JSON.parse(output) : {}) }))
}

async function server({ client, directory }) {
  const attended = !process.argv.slice(2).includes("run")
  const sessions = new Map()
  const parents = new Map()
  const listeners = new Set()

  function session(id) {
    if (!sessions.has(id)) sessions.set(id, { turn: "", prompts: new Set(), wakes: new Set() })
    return sessions.get(id)
  }

  function root(id) {
    return parents.has(id) ? root(parents.get(id)) : id
  }

  function describe(id, more) {
    const subagent = parents.has(id) ? { agent_id: id } : {}
    const turn_id = session(root(id)).turn
    const place = { cwd: directory, attended, pid: process.pid }
    return { session_id: root(id), turn_id, ...place, ...subagent, ...more }
  }

  async function listen(id, more) {
    if (!attended) return
    const { code } = await hook("listen", describe(id, more), (child) => {
      listeners.add(child)
      child.on("close", () => listeners.delete(child))
    })
    if (code !== RING) return
    const { data } = await client.session.get({ path: { id } })
    // A Turn that began meanwhile starts another listener when it ends.
    if (!data || session(id).busy) return
    const model = data.model && { providerID: data.model.providerID, modelID: data.model.id }
    const parts = [{ type: "text", text: SETTINGS.doorbell }]
    const body = { agent: data.agent, model, variant: data.model?.variant, parts }
    await client.session.promptAsync({ path: { id }, body })
  }

  return {
    async config(config) {
      config.mcp = { wakeon: SETTINGS.mcp, ...config.mcp }
      const given = typeof config.permission === "string" ? { "*": config.permission } : config.permission
      if (given?.["*"] !== "deny") {
        config.permission = { ...given, [SETTINGS.runTool]: given?.[SETTINGS.runTool] ?? "ask" }
      }
    },

    async "chat.message"({ sessionID }, { message, parts }) {
      if (parents.has(sessionID)) return
      const state = session(sessionID)
      const rung = parts.find((part) => part.text?.replaceAll('"', "") === SETTINGS.doorbell)
      // A doorbell in a running Turn gets that Turn's id, by which the gate turns it away.
      const turn_id = rung && state.busy ? state.turn : message.id
      const prompt = rung ? SETTINGS.doorbell : ""
      const answer = await hook("UserPromptSubmit", describe(sessionID, { turn_id, prompt }))
      if (rung) {
        const context = answer.hookSpecificOutput?.additionalContext
        if (!context) {
          if (!state.busy) listen(sessionID)
          throw new Error(answer.reason ?? "wakeon's gate is broken. Run: wakeon doctor")
        }
        rung.text = answer.systemMessage
        parts.push({ ...rung, id: `${rung.id}w`, text: context, synthetic: true })
        state.wakes.add(message.id)
      }
      if (!state.busy) state.turn = message.id
      state.prompts.add(message.id)
    },

    async "tool.execute.before"({ tool, sessionID }, { args }) {
      const tool_use_id = randomUUID()
      const answer = await hook("PreToolUse", describe(sessionID, { tool_name: tool, tool_use_id }))
      const denial = answer.hookSpecificOutput?.permissionDecisionReason
      if (denial) throw new Error(denial)
      const state = session(sessionID)
      if (answer.code !== 0 && state.wakes.has(state.turn)) {
        throw new Error("wakeon's gate is broken, so this wake may not go on. Run: wakeon doctor")
      }
      // opencode tells an MCP server nothing of the Session, so the ticket rides with the
      // arguments, in place of anything that the model put there.
      if (tool.startsWith("wakeon_")) args[SETTINGS.ticket] = tool_use_id
    },

    async "tool.execute.after"({ args }) {
      delete args?.[SETTINGS.ticket]
    },

    async event({ event: { type, properties } }) {
      const { info, command } = properties
      const shown = type === "tui.command.execute" && command.match(/^wakeon\.shown\.(.+)/)?.[1]
      const id = shown || properties.sessionID
      if (type === "session.created" || type === "session.updated") {
        if (info.parentID) parents.set(info.id, info.parentID)
      }
      if (!id || parents.has(id)) return
      const state = session(id)
      if (shown) {
        if (!state.busy) listen(id, { hook_event_name: "SessionStart" })
      } else if (type === "session.status") {
        state.busy = properties.status.type !== "idle"
      } else if (type === "message.updated" && info.role === "assistant") {
        // A prompt typed during a Turn takes over only once the model answers that prompt.
        if (state.prompts.has(info.parentID) && !info.time.completed) state.turn = info.parentID
        state.finished = info.finish && info.finish !== "tool-calls" && !info.error
      } else if (type === "session.idle") {
        await hook(state.finished ? "Stop" : "StopFailure", describe(id))
        listen(id)
      }
    },

    async dispose() {
      for (const child of listeners) child.kill()
    },
  }
}

export default { id: "wakeon", server }
