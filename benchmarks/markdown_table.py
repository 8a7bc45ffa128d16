"""Tables that can be pasted into the docs."""


def table(*headings):
    print(f"\n| {' | '.join(headings)} |\n" + "|---" * len(headings) + "|")


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)
