"""The scopes that `botharness check` exhausts. All begin with one bot and a limit of one."""

from .steps import Scope

_CREATED = {"dm ada": 1, "create ada m1": 1}

QUICK = (Scope(name="two creates, limit 1, one crash", budget=_CREATED | {"create ada m1": 2, "crash": 1}),)

FULL = (
    Scope(
        name="two Assignments that report, limit 1, one crash",
        budget=_CREATED | {"create ada m1": 3, "report a? completed": 2, "crash": 1},
    ),
    Scope(name="two messages, two Assignments, one crash", budget={"dm ada": 2, "create ada m?": 2, "crash": 1}),
    Scope(
        name="two asks, rival answers, one refused",
        budget=_CREATED | {"ask a1": 2, "answer ada a1.?": 1, "human_answer a1.?": 1, "refuse a1": 1, "retry a1/?": 1},
    ),
    Scope(
        name="an answer in doubt, a retry, a stop",
        budget=_CREATED
        | {
            "ask a1": 1,
            "answer ada a1.1": 1,
            "crash": 1,
            "restart_unsure a1/?": 1,
            "retry a1/?": 1,
            "human_stop a1": 1,
        },
    ),
    Scope(
        name="a broken delivery, a request, a stop",
        budget=_CREATED | {"request ada a1 next-turn": 1, "human_stop a1": 1, "break_off a1 started sure": 1},
    ),
    Scope(
        name="a steer, an abort, an error, one crash",
        budget={"dm ada": 2, "step ada": 1, "abort ada": 1, "throw ada": 1, "reply ada m?": 2, "crash": 1},
    ),
    Scope(name="a shared commit that fails, one crash", budget=_CREATED | {"share": 1, "fail_commit": 1, "crash": 1}),
    Scope(
        name="a reply in parts, a recall, one crash",
        budget={"connect idempotent": 2, "inbound direct human": 1, "reply ada m1": 1, "recall m1": 1, "crash": 1}
        | {"sent_part o1": 1, "drop o1": 1, "reject o1 *": 1, "retry o1": 1},
    ),
)


def own(*, quick: bool) -> tuple[Scope, ...]:
    """The scopes for an application's modules."""
    rows, triggers = (2, 1) if quick else (2, 2)
    budget = {"new *": rows, "fire *": triggers, "ring_own": 1}
    return (Scope(name=f"{rows} rows, {triggers} more trigger(s), a timer", budget=budget),)
