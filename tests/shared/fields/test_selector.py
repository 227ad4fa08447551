import pytest

from tests.support.build import config_map
from trimtab.errors import InvalidInput
from trimtab.fields.selector import Selector


def test_a_selector_chooses_what_the_api_server_chooses(api):
    for number, labels in enumerate([{}, {"a": ""}, {"a": "1"}, {"a": "2", "x.io/b": "1"}, {"main": "1"}]):
        api.create(config_map(f"c{number}", labels=labels))
    everything = api.list("ConfigMap")
    texts = [
        "",
        "a",
        "!a",
        "a=",
        "a=1",
        "a == 2",
        "a!=1",
        "a in (1, 2)",
        "a notin (1),x.io/b",
        " a , ! main ",
        "main",
    ]
    for text in texts:
        chosen = [each for each in everything if Selector(text).matches(each["metadata"].get("labels", {}))]
        assert chosen == api.list("ConfigMap", selector=text), text


@pytest.mark.parametrize("text", ["a=1,", "=1", "a in 1", "!a=1", "a b", "a:1", "main(1)"])
def test_a_bad_selector_is_refused(text):
    with pytest.raises(InvalidInput, match="--selector: cannot read"):
        Selector(text)
