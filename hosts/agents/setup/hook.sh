#!/bin/sh
# Written by `wakeon install`. The hooks of coding agents run it with: CLIENT EVENT [SECONDS]
folder=@FOLDER@
doorbell=@DOORBELL@
event=$(command -p cat)

has() {
    case $event in *"$1"*) return 0 ;; esac
    return 1
}

has_marked() {
    for mark in "$folder/$1"/*; do
        [ -e "$mark" ] && has "${mark##*/}" && return 0
    done
    return 1
}

# Most events have nothing to do with wakeon, and never pay for starting Python.
has_marked watched || has wakeon_ || has "$doorbell" || exit 0

printf %s "$event" | env @ENVIRONMENT@ @PYTHON@ -EP -m wakeon.hosts.agents.gate "$folder" "$@"
status=$?

# Exit code 2 starts a Turn after a listener, and blocks a prompt or a tool call.
case $status:$2 in
0:*) exit 0 ;;
75:listen) echo "$doorbell" >&2 && exit 2 ;;
*:UserPromptSubmit) has "$doorbell" || exit 1 ;;
*:PreToolUse) has_marked restricted || exit 1 ;;
*) exit 1 ;;
esac
echo "wakeon's gate is broken, so this wake may not go on. Run: wakeon doctor" >&2
exit 2
