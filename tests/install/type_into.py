"""type_into.py SHELL KEYS types at a prompt, and prints the line that Tab made of the keys."""

import os
import pty
import sys
import time

# What a new user's settings do.
START = {
    "bash": ". /usr/share/bash-completion/bash_completion",
    "zsh": "bindkey -e; autoload -U compinit; compinit -u -D",
    "fish": "",
}
HOME = "\x01"

shell, keys = sys.argv[1:]
child, terminal = pty.fork()
if child == 0:
    options = ["-f"] if shell == "zsh" else []
    os.execvpe(shell, [shell, *options], os.environ | {"TERM": "dumb"})

time.sleep(1)
os.write(terminal, f"{START[shell]}\n{keys}{HOME}echo >typed \nexit\n".encode())
try:
    while os.read(terminal, 4096):
        pass
except OSError:  # the shell has closed its side
    os.waitpid(child, 0)
with open("typed") as typed:
    print(typed.read(), end="")
