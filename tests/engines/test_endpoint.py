import pytest

from botharness import Refused
from botharness.agents.endpoint import checked_base_url

URL = "http://127.0.0.1:8080/v1"


@pytest.mark.parametrize("typed", [URL, f"{URL}/", f" {URL}\n", f"{URL}/chat/completions", URL.replace("http", "HTTP")])
def test_url_as_people_paste_it_is_the_same_url(typed):
    assert checked_base_url("base_url", typed, key_goes_in="api_key") == URL


@pytest.mark.parametrize(
    "typed",
    [
        *("", "localhost:8080", "ftp://127.0.0.1", "http://", "http://[::1", "http://127.0.0.1:0", f"{URL}#hunter2"),
        *("http://sam:hunter2@127.0.0.1", "http://sam:hunter2", f"{URL}?key=hunter2", f"{URL} hunter2"),
    ],
)
def test_wrong_url_is_refused_by_name_and_never_quoted(typed):
    with pytest.raises(Refused) as refusal:
        checked_base_url("base_url", typed, key_goes_in="api_key")
    assert refusal.value.details == {"field": "base_url"} and "hunter2" not in str(refusal.value)
