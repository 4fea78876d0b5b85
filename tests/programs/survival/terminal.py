"""terminal.py COMMAND...: runs it on a terminal of its own, types a line and then Ctrl-C, and prints all
that the terminal showed. The command is a launcher whose program ends at a real-time signal."""

import os
import pty
import signal
import sys
import time
from pathlib import Path

launcher, terminal = pty.fork()
if launcher == 0:
    os.execv(sys.argv[1], sys.argv[1:])
shown: bytes = b""


def read_until(text: bytes) -> None:
    global shown
    while text not in shown:
        shown += os.read(terminal, 4096)


os.write(terminal, b"x\n")
read_until(b"ready")
while len(Path(f"/proc/{launcher}/task/{launcher}/children").read_text().split()) < 2:
    time.sleep(0.005)
os.write(terminal, b"\x03")
read_until(b"signal")
os.kill(launcher, signal.SIGRTMIN)
read_until(b"The trace is in")
print(shown.decode())
sys.exit(os.waitstatus_to_exitcode(os.waitpid(launcher, 0)[1]))
