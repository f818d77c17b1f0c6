from wakeon.cli.main import main

main(prog_name="wakeon")
