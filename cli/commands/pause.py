from wakeon.cli.commands._steering import steering_command

command = steering_command(
    "pause", "Stop observing for now. The deadline still runs.", expected="paused"
)
