"""The names of the queues whose keys are conversations."""

TURNS = "turns"
COMMANDS = "commands"
SIGNS = "signs"
