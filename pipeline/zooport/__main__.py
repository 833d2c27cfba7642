from zooport.cli import main

main()
