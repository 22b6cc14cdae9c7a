from darknet2trt.cli import main

main()
