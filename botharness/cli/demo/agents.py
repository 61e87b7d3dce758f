"""The demo's two agents. All that they remember is in `turn.state`, so a restart takes nothing from them."""

import os
from pathlib import Path

from ... import Message, Notice, Refused, Report, ReportState, Turn
from ...tools import CreateAssignment, Reply, ReportToOrchestrator
from .survey import Survey, shown

IN_DETAIL = " in detail"


async def orchestrator(turn: Turn) -> None:
    """Survey each Workspace that the bot was granted, and reply when all are done. Asks are left to the Human."""
    sessions = turn.state.setdefault("sessions", [])
    findings = turn.state.setdefault("findings", {})
    for item in turn.items:
        match item:
            case Message():
                turn.state["request"] = item.id
            case Report(state="completed" | "failed") | Notice():
                findings[item.session_id] = item.text

    grants, request = turn.workspaces, turn.state.get("request")
    if request is None:
        return
    names = _names([grant.folder for grant in grants])
    for grant, name in list(zip(grants, names, strict=True))[len(sessions) :]:
        purpose = f"Survey {name}{'' if sessions else IN_DETAIL}"
        try:
            created = await turn.call(CreateAssignment(purpose=purpose, cause=request, workspace=grant.id))
        except Refused as refusal:
            if refusal.code != "assignment-capacity":
                raise
            return  # The next report frees a slot, and brings another turn.
        sessions.append(created.session_id)

    if len(findings) == len(grants):
        lines = [f"• {name} has {findings[session]}" for name, session in zip(names, sessions, strict=True)]
        await turn.call(Reply(to=request, text="\n".join(["Here is what I found.", *lines])))
        del turn.state["request"]


async def assignment(turn: Turn) -> None:
    request = turn.items[-1]
    if request.answer_to:
        summary = f"{turn.state['summary']}; the {request.text}: {turn.state['leaders'][request.text]}"
    else:
        survey = await Survey.of(str(turn.workspace))
        summary = survey.summary()
        if request.text.endswith(IN_DETAIL):
            turn.state.update(summary=summary, leaders=survey.leaders())
            question = "Shall I name the largest files, or the newest?"
            await turn.call(ReportToOrchestrator(state=ReportState.WAITING_HUMAN, summary=question, expects_reply=True))
            return
    await turn.call(ReportToOrchestrator(state=ReportState.COMPLETED, summary=summary))


def _names(folders: list[Path]) -> list[str]:
    """Return each folder's path from their common parent, so that two of one name can be told apart."""
    shared = os.path.commonpath([folder.parent for folder in folders])
    return [f"{shown(os.path.relpath(folder, shared))}/" for folder in folders]
