import asyncio
import sys
from pathlib import Path

from tests.engines.model.painter import painter
from tests.engines.model.scripted_app import done
from tests.engines.model_server import ModelServer, call

EXAMPLE = Path(__file__).parents[3] / "docs/examples/model_team.py"


async def test_the_example_answers_with_its_own_tool(tmp_path):
    def script(request):
        if "litres_in_stock" not in request.tools:
            return painter(request)
        return done(f"{request.text} litres.") if request.results else call("litres_in_stock", colour="blue")

    async with ModelServer(script) as server:
        program = await asyncio.create_subprocess_exec(
            sys.executable, EXAMPLE, server.url, "scripted", cwd=tmp_path, stdout=asyncio.subprocess.PIPE
        )
        output, _ = await program.communicate()
    assert output.decode() == "sam: How much blue paint is there?\nada: 12 litres.\n"
