from gpufer.cli import main

main()
