from flatserve.cli import main

main(prog_name="flatserve")
