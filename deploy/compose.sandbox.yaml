# Lets bubblewrap make namespaces inside the container, which Docker's default filters forbid.
# The assistant can then run commands, at the price of a thinner wall around the container.
services:
  talaria:
    security_opt:
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined
