#!/usr/bin/python3 -B
"""Runs a command under Landlock, with only the named paths readable or writable."""

import argparse
import ctypes
import os

SYS_CREATE_RULESET, SYS_ADD_RULE, SYS_RESTRICT_SELF = 444, 445, 446
PR_SET_NO_NEW_PRIVS = 38
RULE_PATH_BENEATH = 1

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, TRUNCATE = 1, 2, 4, 8, 1 << 14
ALL_RIGHTS = 2 * TRUNCATE - 1
FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE

LIBC = ctypes.CDLL(None, use_errno=True)


class PathBeneath(ctypes.Structure):
    """The kernel's landlock_path_beneath_attr."""

    _pack_ = 1
    _fields_ = (("allowed_access", ctypes.c_uint64), ("parent_fd", ctypes.c_int32))


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def grant(ruleset: int, path: str, rights: int) -> None:
    rule = PathBeneath(rights if os.path.isdir(path) else rights & FILE_RIGHTS, os.open(path, os.O_PATH))
    checked(LIBC.syscall(SYS_ADD_RULE, ruleset, RULE_PATH_BENEATH, ctypes.byref(rule), 0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-r", dest="readable", action="append", default=[])
    parser.add_argument("-w", dest="writable", action="append", default=[])
    parser.add_argument("command", nargs="+")
    options = parser.parse_args()

    handled = ctypes.c_uint64(ALL_RIGHTS)
    ruleset = checked(LIBC.syscall(SYS_CREATE_RULESET, ctypes.byref(handled), ctypes.sizeof(handled), 0))
    for path in options.readable:
        grant(ruleset, path, EXECUTE | READ_FILE | READ_DIR)
    for path in options.writable:
        grant(ruleset, path, ALL_RIGHTS)
    checked(LIBC.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
    checked(LIBC.syscall(SYS_RESTRICT_SELF, ruleset, 0))
    os.execvp(options.command[0], options.command)


if __name__ == "__main__":
    main()
