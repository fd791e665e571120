from motewise.cli import main

main()
