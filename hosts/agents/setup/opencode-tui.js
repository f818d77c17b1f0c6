// Written by `wakeon install opencode`. Only the TUI knows when a Session is reopened, so this
// tells wakeon's server plugin.
import { createEffect, createRoot } from "solid-js"

async function tui(api) {
  createRoot((dispose) => {
    api.lifecycle.onDispose(dispose)
    createEffect(() => {
      const id = api.route.current.params?.sessionID
      const properties = { command: `wakeon.shown.${id}` }
      if (id) api.client.tui.publish({ body: { type: "tui.command.execute", properties } })
    })
  })
}

export default { id: "wakeon", tui }
