from fwfm_cli.main import main

main()
