from otoloop.cli import main

main()
