"""The application's own tools and MCP servers, as one turn uses them. pydantic-ai checks and runs the calls."""

import logging
import sys
import traceback
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from attrs import frozen
from pydantic_ai import RunContext, RunUsage, ToolDefinition, ToolReturn
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ToolFailedError, ToolRetryError
from pydantic_ai.messages import ToolCallPart, ToolReturnPart
from pydantic_ai.tool_manager import ToolManager
from pydantic_ai.toolsets import AbstractToolset

from ...engines.credentials import Credentials
from ...engines.turn import Turn
from ...errors import Refused
from ...values.text import clip, well_formed
from .requests import Requests

logger = logging.getLogger("botharness.model")


@frozen
class AppTools:
    """The application's tools and MCP servers, opened for one turn."""

    _tools: ToolManager[Turn]
    _credentials: Credentials

    @property
    def definitions(self) -> Sequence[ToolDefinition]:
        return self._tools.tool_defs

    async def call(self, call: ToolCallPart) -> tuple[str, Sequence[Any]]:
        """Run a call, and return its result as text, with any images or documents in it. Raises `Refused`."""
        try:
            result = await self._tools.handle_call(call)
            if isinstance(result, ToolReturn):
                more = [result.content] if isinstance(result.content, str) else result.content
                result = [result.return_value, *more] if more else result.return_value
            if isinstance(result, str):
                return well_formed(result), ()
            part = ToolReturnPart(call.tool_name, result)
            return part.model_response_str(), part.files
        except Refused:
            raise
        except ToolRetryError as error:
            code, message = "invalid-arguments", str(error)
        except ToolFailedError as error:
            code, message = "tool-failed", str(error)
        except (ApprovalRequired, CallDeferred):
            code, message = "not-granted", f"{call.tool_name} needs an approval that cannot be given here."
        except Exception as error:
            logger.error(
                "Tool %s raised\n%s", call.tool_name, self._credentials.hidden_in_error(traceback.format_exc())
            )
            code, message = "tool-failed", self._credentials.describe(error)
        raise Refused(code, clip(self._credentials.hidden_in_error(message), 2000))


@asynccontextmanager
async def opened(toolset: AbstractToolset[Turn] | None, requests: Requests) -> AsyncIterator[AppTools | None]:
    """Open the tools for one turn. They are listed once, so that its requests share a prefix."""
    if toolset is None:
        yield None
        return
    context = RunContext(deps=requests.turn, model=requests.model, usage=RunUsage(), max_retries=sys.maxsize)
    async with AsyncExitStack() as stack:
        try:
            toolset = await stack.enter_async_context(await toolset.for_run(context))
            # Wrong calls are bounded by the turn's cap on steps, not by a count for each tool.
            tools = await ToolManager(toolset, default_max_retries=sys.maxsize).for_run_step(context)
        except Exception as error:
            raise unavailable(error, requests.credentials) from None
        yield AppTools(tools, requests.credentials)


def unavailable(error: Exception, credentials: Credentials) -> Refused:
    cause = clip(credentials.describe(error), 500)
    return Refused("tools-unavailable", f"A toolset or MCP server of this agent could not be opened ({cause}).")
