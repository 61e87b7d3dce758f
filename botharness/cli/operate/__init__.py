"""The work of the commands that show and operate a profile, and how its results look in a terminal."""
