from layermill.cli.main import main

main()
