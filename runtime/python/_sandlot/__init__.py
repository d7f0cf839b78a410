"""The Python side of Sandlot, which runs inside the sandbox."""
