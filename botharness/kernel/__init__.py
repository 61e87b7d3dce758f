"""The kernel: what every module is made of and runs on.

kernel              the modules on one store, and the commands that concern them all
module, rows        what a module and a row declare
events, journal     what was said, and what moved
timers, effects     how time comes in, and how work goes out
calls, ledger       agents' tool calls, and the record that keeps one from being made twice
retention, erasure  what a prune removes, and what forgetting a person does
own, columns        an application's own machines
"""
