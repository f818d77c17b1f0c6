from wakeon.cli.commands._steering import steering_command

command = steering_command("resume", "Observe a paused wait again.", expected="active")
