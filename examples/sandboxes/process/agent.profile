# A Firejail profile. Open the project with --read-write="$PWD".
# The usual mistake is Firejail's default profile, which leaves the home writable and the network open.
quiet

read-only ${HOME}
blacklist ${HOME}/.ssh
blacklist ${HOME}/.aws
# The session's D-Bus, display and key agents.
blacklist /run/user
private-tmp
private-dev

net none
ipc-namespace
caps.drop all
nonewprivs
noroot
seccomp
