# As ../compose.sandbox.yaml, for the workers: only they run commands.
services:
  worker:
    security_opt:
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined
