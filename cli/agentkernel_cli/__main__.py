from agentkernel_cli.main import main

main()
