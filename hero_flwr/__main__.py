from hero_flwr.cli.main import main

main()
