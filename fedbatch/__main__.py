from fedbatch.cli.main import main

main()
