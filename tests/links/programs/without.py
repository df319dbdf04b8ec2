"""without.py CALL,... COMMAND...: runs a command as on a system that refuses those system calls, as a container does."""

import ctypes
import errno
import os
import platform
import struct
import sys

NUMBERS = {"unshare": {"x86_64": 272, "aarch64": 97}[platform.machine()], "landlock": 444}

# The names are those of linux/filter.h, linux/seccomp.h and linux/prctl.h.
BPF_LD_W_ABS, BPF_JEQ_K, BPF_RET_K = 0x20, 0x15, 0x06
SECCOMP_RET_ERRNO, SECCOMP_RET_ALLOW, SECCOMP_MODE_FILTER = 0x0005_0000, 0x7FFF_0000, 2
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS = 22, 38

steps = [(BPF_LD_W_ABS, 0, 0, 0)]
for call in sys.argv[1].split(","):
    steps += [(BPF_JEQ_K, 0, 1, NUMBERS[call]), (BPF_RET_K, 0, 0, SECCOMP_RET_ERRNO | errno.ENOSYS)]
steps.append((BPF_RET_K, 0, 0, SECCOMP_RET_ALLOW))
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
program = struct.pack("HP", len(steps), ctypes.addressof(code))

libc = ctypes.CDLL(None)
assert libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
assert libc.prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program, 0, 0) == 0
os.execv(sys.argv[2], sys.argv[2:])
