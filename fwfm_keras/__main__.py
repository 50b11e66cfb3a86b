from fwfm_keras.cli.main import main

main()
