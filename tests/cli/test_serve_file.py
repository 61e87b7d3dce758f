"""`botharness serve --check`: each mistake is told by its key, and no secret is told at all."""

import sys

import pytest
from click.testing import CliRunner

from botharness.cli import main

SECRET = "whsec_" + "c2VjcmV0" * 4
ENGINE = (
    '[engine]\nkind = "functions"\norchestrator = "tests.team:orchestrator"\nassignment = "tests.team:assignment"\n'
)
DESK = '[providers.desk]\nkind = "webhook"\nbot = "ada"\nsecret_env = "DESK_SECRET"\n'
FEISHU = '[providers.lark]\nkind = "feishu"\nbot = "ada"\napp_id = "cli_1"\napp_secret_env = "DESK_SECRET"\n'
MODEL = '[engine]\nkind = "model"\nmodel = "tiny"\n'
LOCAL_MODEL = MODEL + 'base_url = "http://127.0.0.1:1/v1"\n'


def file(tables="", *, top="", bot="", engine=ENGINE):
    return f'profile = "profile"\n{top}\n{engine}\n[bots.ada]\n{bot}\n{tables}'


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setenv("DESK_SECRET", SECRET)
    monkeypatch.setenv("WEAK_SECRET", "hunter2")
    monkeypatch.delenv("ABSENT_SECRET", raising=False)

    def check(content, *options):
        (path := tmp_path / "botharness.toml").write_bytes(content.encode() if isinstance(content, str) else content)
        result = CliRunner().invoke(main, ["serve", "--check", str(path), *options], catch_exceptions=False)
        assert SECRET not in result.output and "hunter2" not in result.output
        assert not (tmp_path / "profile").exists()
        return result

    return check


MISTAKES = [
    (file(top="profil = 1"), "`profil` is not a key. Did you mean `profile`"),
    (file().replace('profile = "profile"', ""), "`profile` is missing"),
    (file(top="assignment_limit = 33"), "`assignment_limit` must be from 1 to 32"),
    (file(top='assignment_limit = "3"'), "`assignment_limit` must be a whole number"),
    (file(top="assignment_limit = true"), "`assignment_limit` must be a whole number"),
    (file(top="max_turns = 0"), "`max_turns` must be from 1 to 100,000"),
    (file(bot='scope = "private"'), "`bots.ada.scope` must be one of: conversation, shared"),
    (file(bot='workspaces = [{folder = ".", conversation = "sam"}]'), "[0].conversation` is no conversation of this"),
    (file(bot='workspaces = [{folder = ".", conversation = ""}]'), "The choices are: human:NAME"),
    (file(bot='policy = "a:b"'), "`bots.ada.policy` is not a key of that table"),
    (file(top='policy = "tests.team:texts"'), "`policy` must name a botharness.Policy"),
    (file(top='policy = "rules.py"'), "`policy` must be a module and a name"),
    (file(top='modules = ["tests.team:Team"]'), "`modules[0]` must name a subclass of botharness.Module"),
    (file(top='prepare_memory = "tests.team:PATIENCE"'), "`prepare_memory` must name a function"),
    (file(top='removed_bots = ["ada"]'), "`removed_bots[0]` names a bot that is also"),
    (file(engine=""), "`engine` is missing"),
    (file(engine='engine = "dsh"'), "`engine` must be a table"),
    (file(engine='[engine]\nkind = "gpt"'), "`engine.kind` must be one of: functions, model, dsh, temporal"),
    (file(engine=ENGINE + 'model = "x"'), "`engine.model` is not a key"),
    (file(engine=ENGINE.replace("team:assignment", "team:absent")), "`engine.assignment` cannot be imported"),
    (file(engine=ENGINE.replace("tests.team:orch", "absent:orch")), "`engine.orchestrator` cannot be imported"),
    (file(engine=ENGINE.replace("team:assignment", "team:PATIENCE")), "`engine.assignment` must be an async function"),
    (file(engine=MODEL), "`engine.model` must name its provider"),
    (file(engine=MODEL + 'api_key_env = "DESK_SECRET"'), "`engine.api_key_env` goes with `base_url`"),
    (file(engine=MODEL + 'base_url = "http://sam:hunter2@127.0.0.1/v1"'), "`engine.base_url` must"),
    (file(engine=LOCAL_MODEL + 'api_key = "hunter2"'), "`engine.api_key` is a secret"),
    (file(engine=LOCAL_MODEL + "max_steps = 0"), "`engine.max_steps` must be an integer from 1"),
    (file(engine=LOCAL_MODEL, bot='model = "big"'), "`bots.ada.model` is not in `engine.models`"),
    (file(engine=LOCAL_MODEL.replace('"model"', '"dsh"') + 'api = "soap"'), "`engine.api` must"),
    (file().replace("[bots.ada]", "[bots]"), "`bots` is empty"),
    (file().replace("[bots.ada]", "[[bots]]"), "`bots` must be a table"),
    (file('[bots."é b"]\ninstructions = 3'), '`bots."é b".instructions` must be text'),
    (file('[bots."bob "]'), '`bots."bob "` must be 1 to 200 characters, with no space'),
    (file(bot='persona = "Kind"'), "`bots.ada.persona` is kept in Memory"),
    (file(bot='memory = ""'), "`bots.ada.memory` must be a folder's path"),
    (file('[bots.bob]\nmemory = "m/bob"', bot='memory = "m"'), "`bots.ada.memory` holds the Memory of `bob`"),
    (file('[bots.bob]\nmemory = "m"', bot='workspaces = [{folder = "."}]'), "would show this bot the Memory of `bob`"),
    (file(bot='workspaces = ["."]'), "`bots.ada.workspaces[0]` must be a table"),
    (file(bot='workspaces = [{folder = "absent"}]'), "`bots.ada.workspaces[0].folder` must be a folder that exists"),
    (file(bot='workspaces = [{folder = ".", write = "false"}]'), "`bots.ada.workspaces[0].write` must be true or"),
    (file(bot='workspaces = [{folder = ".", network = true}]'), "`bots.ada.workspaces[0].network` is for a shell"),
    (file(bot='workspaces = [{folder = "..", write = true}]'), "`bots.ada.workspaces[0].folder` holds this file"),
    (file(bot='wake = {dm = "never"}'), "`bots.ada.wake.dm` must be one of: immediate, digest, none"),
    (file(bot='wake = {email = "none"}'), "`bots.ada.wake.email` must be one of: dm,"),
    (file(bot='modes = {general = "all"}'), "`bots.ada.modes.general` is no Channel or chat"),
    (file('[channels.general]\nbots = ["adda"]'), "`channels.general.bots[0]` names no bot of this file. Did you mean"),
    (file('[channels."a:b"]'), '`channels."a:b"` must not'),
    (file("[listen]\nport = 65536"), "`listen.port` must be a number from 0 to 65535"),
    (file("[inspector]\nenabled = 0"), "`inspector.enabled` must be true or false"),
    (file(DESK.replace('"ada"', '"bob"')), "`providers.desk.bot` names no bot"),
    (file(DESK.replace("desk]", '"a/b"]')), '`providers."a/b"` must be named with only'),
    (file(DESK + 'allow_senders = "sam"'), "`providers.desk.allow_senders` must be a list"),
    (file(DESK + 'allow_senders = ["*"]'), "`providers.desk.allow_senders` takes no wildcard"),
    (file(DESK + "allow_chats = [7]"), "`providers.desk.allow_chats[0]` must be text"),
    (file(DESK + f'send_secret = "{SECRET}"'), "`providers.desk.send_secret` is a secret"),
    (file(DESK.replace("DESK_SECRET", SECRET)), "`providers.desk.secret_env` must be the name of an environment"),
    (file(DESK.replace("DESK_", "ABSENT_")), "`providers.desk.secret_env` names an environment variable that is"),
    (file(DESK.replace("DESK_", "WEAK_")), "`providers.desk.secret_env` names a value that must be `whsec_`"),
    (file(DESK + 'url = "ftp://127.0.0.1/hunter2"'), "`providers.desk.url` must be a URL"),
    (file(DESK + 'url_env = "WEAK_SECRET"'), "`providers.desk.url_env` names a value that must be a URL"),
    (file(DESK + 'url = "http://127.0.0.1"\nurl_env = "DESK_SECRET"'), "`providers.desk.url_env` and `url` are both"),
    (file(DESK + "timeout = nan"), "`providers.desk.timeout` must be a number of seconds"),
    (file(DESK + 'service_grants = ["c1"]'), "`providers.desk.service_grants` cannot be used"),
    (file(FEISHU + 'ingress = "webhook"'), "`providers.lark.encrypt_key_env` is needed"),
    (file(FEISHU + 'domain = "larks"'), "`providers.lark.domain` must"),
    (file('[providers.x]\nkind = "custom"\nbot = "ada"\nfactory = "builtins:dict"'), "`providers.x.factory` must ret"),
    (file('[providers.x]\nkind = "custom"\nbot = "ada"\nfactory = "builtins:len"'), "`providers.x.factory` raised"),
    (file(bot="instructions = Be kind"), "is not valid TOML: Invalid value (at line 9"),
    (file(bot='instructions = "é"').encode("latin-1"), "is not UTF-8 (at line 9)"),
    (file().encode("utf-16"), "is not UTF-8"),
]


@pytest.mark.parametrize(("content", "told"), MISTAKES, ids=[told for _, told in MISTAKES])
def test_a_mistake_is_told_with_its_key(check, content, told):
    result = check(content)
    assert (result.exit_code, told in result.stderr) == (1, True), result.output


def test_all_wrong_keys_are_told_at_once(check):
    told = check(file(DESK + "allow = []", top="limit = 1", bot="instruction = ''")).stderr
    assert all(key in told for key in ("`limit`", "`bots.ada.instruction`", "`providers.desk.allow`"))


def test_renew_must_name_a_bot_of_the_file(check):
    assert "Did you mean `ada`" in check(file(), "--renew", "Ada").stderr


def test_the_check_says_what_the_file_grants_however_it_was_saved(check, tmp_path):
    (tmp_path / "my shed").mkdir()
    content = file(
        DESK + 'url = "http://127.0.0.1:1"\nallow_senders = ["zoë"]\nallow_chats = ["c1"]\nservice_grants = ["c2"]',
        bot='scope = "shared"\nworkspaces = [{folder = "my shed", write = true, conversation = "desk:c1"}]',
    )
    clean = check(content)
    assert clean.stdout.splitlines()[1:] == [
        "Bot ada",
        "  Scope: shared, so whoever may talk to it can learn what anyone else said",
        f"  Workspace {tmp_path / 'my shed'}: read, write, only for desk:c1",
        "Provider desk: ada hears zoë, everyone in c1",
        "  and may write first in c2",
    ]
    assert check(content.replace("\n", "\r\n").encode("utf-8-sig")).output == clean.output


def test_a_workspace_that_reaches_a_bots_own_memory_is_pointed_out(check):
    result = check(file('[bots.bob]\nmemory = "m"', bot='memory = "m"\nworkspaces = [{folder = "."}]'))
    assert (result.exit_code, "can reach the Memory as files" in result.stdout) == (0, True), result.output


def test_the_check_tells_of_a_missing_memory_extra(check, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("botharness.memory.git")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "pygit2", None)
    assert check(file()).exit_code == 0
    assert "`memory` extra" in check(file(bot='memory = "m"')).stderr
