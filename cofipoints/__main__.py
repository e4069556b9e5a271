from cofipoints.cli import main

main()
