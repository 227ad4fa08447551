"""Pages for the tests that read one as text, and for those that open one in a browser."""

from trimtab_cli.report.differences import Difference
from trimtab_cli.report.page import Entry, Page, Table, Write

_RUN = "document.title='run'"
MARKUP = f'</script></title></option>"\'><img src=x onerror="{_RUN}"><script>{_RUN}</script>'


def page_of(*entries, text="text"):
    return Page(
        title=text,
        subtitle=text,
        verdict=text,
        tone="bad",
        types={"loop": text, "drift": text, "missing": text},
        headings=("Namespace", "Release"),
        entries=entries,
        tables=[Table(text, [text], [[text]])],
    )


def page_with_everywhere(text):
    """A page with this text in each place that a cluster's text can reach."""
    places = dict.fromkeys(("section", "group", "subject", "message", "remedy", "command"), text)
    difference = Difference(text, f"{text}\n", f"\n{text}!", text, text)
    entry = Entry(type="loop", steps=[text], differences=[difference], timeline=[Write(1, text)], **places)
    return page_of(entry, text=text)
