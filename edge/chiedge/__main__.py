"""`python -m chiedge`."""

from chiedge.cli import main

if __name__ == "__main__":
    main()
