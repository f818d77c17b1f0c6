from wakeon.cli.commands._steering import steering_command

command = steering_command("redeliver", "Offer an uncertain wake again.")
