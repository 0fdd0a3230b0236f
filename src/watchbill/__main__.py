from watchbill.cli.main import main

main()
