"""What must come of each thing that happens, by area.

An oracle is written from the documented behaviour, numbers included, and imports nothing from the
machines or their rows. It knows what crossed the kernel's edge, and what the engine really holds.
"""
