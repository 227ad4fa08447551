"""Label selectors."""

from collections.abc import Mapping

from trimtab.fields.objects import Object


def matches(selector: Object, labels: Mapping[str, str]) -> bool:
    """Whether a valid selector matches. The empty one matches everything."""
    return all(
        labels.get(key) == value for key, value in (selector.get("matchLabels") or {}).items()
    ) and all(_holds(expression, labels) for expression in selector.get("matchExpressions") or ())


def _holds(expression: Object, labels: Mapping[str, str]) -> bool:
    key: str = expression["key"]
    operator: str = expression["operator"]
    if operator in ("In", "NotIn"):
        return (labels.get(key) in expression["values"]) == (operator == "In")
    return (key in labels) == (operator == "Exists")


def as_text(selector: Object) -> str:
    """As a list request takes it."""
    spellings = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}
    terms = [f"{key}={value}" for key, value in (selector.get("matchLabels") or {}).items()]
    for each in selector.get("matchExpressions") or ():
        terms.append(spellings[each["operator"]].format(each["key"], ",".join(each.get("values") or ())))
    return ",".join(terms)
