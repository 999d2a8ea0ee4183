from caia_cli.main import main

main()
