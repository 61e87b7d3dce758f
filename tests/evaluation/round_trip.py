"""How often a real model does the whole round trip through `botharness chat`. It is not part of CI.

    python -m tests.evaluation.round_trip --model NAME --base-url URL [--repeat N] [-- --engine dsh]

Each trial is a fresh profile. The Human sends a task that lacks one fact. If the bot's Assignment asks
for it, the Human says it in a plain DM. If the Orchestrator does not pass that on, the Human uses
/answer, and the trial is not "unaided". Nothing else is corrected or repeated. A trial is a round trip
if it reaches every stage, and "right" if the last reply also has the right content.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from attrs import frozen


@frozen
class Task:
    request: str
    answer: str
    expected: str
    files: dict | None = None


TASKS = {
    "slogan": Task(
        'Start an assignment with the purpose "Ask what the bakery is called, then write a slogan with its name".',
        "The bakery is called Crumbelina.",
        "crumbelina",
    ),
    "budget": Task(
        'Create an assignment for this: "Ask how many tickets are needed, then give their cost at 12 euros each".',
        "I need 3 tickets.",
        "36",
    ),
    "translate": Task(
        "Please have an assignment do this: ask which language to use, then translate 'thank you' into it.",
        "German.",
        "danke",
    ),
    "lookup": Task(
        'Start an assignment in the workspace: "Ask which person is meant, then read their room from rooms.txt".',
        "I mean Priya.",
        "417",
        {"rooms.txt": "Omar: room 203\nPriya: room 417\n"},
    ),
}

STAGES = {
    "create": r"^\* s\d+ started:",
    "ask": r"^\* s\d+ asks:",
    "answer": r"^\* s\d+ resumed:",
    "complete": r"^\* s\d+ completed:",
    "reply": r"^ada:",
}


def chat(command, folder, line, seconds):
    """One run of `chat`, which ends when the bot is at rest. The earlier conversation, shown again, is left out."""
    try:
        output = subprocess.run(
            command, cwd=folder, input=line.encode(), stdout=subprocess.PIPE, timeout=seconds
        ).stdout
    except subprocess.TimeoutExpired as error:
        output = (error.stdout or b"") + b"(out of time)\n"
    return f"> {line}\n" + output.decode().partition("lists the commands.\n")[2]


def trial(task, options, folder):
    command = [Path(sys.executable).with_name("botharness"), "chat", "--model", options.model]
    command += ["--base-url", options.base_url, *options.for_chat]
    if task.files:
        (folder / "work").mkdir()
        for name, text in task.files.items():
            (folder / "work" / name).write_text(text)
        command += ["--workspace", "work"]
    transcript, aided = chat(command, folder, task.request, options.seconds), False
    if re.search(STAGES["ask"], transcript, re.MULTILINE) and "(out of time)" not in transcript:
        transcript += (second := chat(command, folder, task.answer, options.seconds))
        if aided := not re.search(STAGES["answer"], second, re.MULTILINE):
            transcript += chat(command, folder, f"/answer {task.answer}", options.seconds)
    reached, rest = [], transcript
    for stage, pattern in STAGES.items():
        # An answer counts only if it is the Human's, not one that the Orchestrator made up.
        rest = rest.partition(f"> {task.answer}\n")[2] if stage == "answer" else rest
        if not (found := re.search(pattern, rest, re.MULTILINE)):
            break
        reached.append(stage)
        rest = rest[found.end() :]
    if "reply" in reached and task.expected in re.split(r"\n(?! )", transcript.rpartition("\nada:")[2])[0].lower():
        reached.append("right")
    if "reply" in reached and not aided:
        reached.append("unaided")
    return reached, transcript


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", required=True)
    parser.add_argument("--base-url", required=True)
    parser.add_argument("--repeat", type=int, default=1)
    parser.add_argument("--tasks", default=",".join(TASKS))
    parser.add_argument("--seconds", type=int, default=180, help="for each thing that the Human enters")
    parser.add_argument("--keep", type=Path, help="a folder to leave the profiles in")
    parser.add_argument("for_chat", nargs="*", help="after --, more options for chat")
    options = parser.parse_args()
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.tasks.split(",") * options.repeat:
            began, folder = time.monotonic(), Path(options.keep or scratch) / f"{len(results)}-{name}"
            folder.mkdir(parents=True)
            reached, transcript = trial(TASKS[name], options, folder)
            results.append(reached)
            print(f"=== {name}: {' '.join(reached) or 'nothing'} ({time.monotonic() - began:.0f} s)")
            print(transcript, flush=True)
    for stage in (*STAGES, "right", "unaided"):
        print(f"{stage}: {sum(stage in reached for reached in results)}/{len(results)}")


if __name__ == "__main__":
    main()
