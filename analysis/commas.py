"""Read a list that was typed with commas, whose items may hold commas in brackets."""


def split(text: str) -> list[str]:
    """Return the items between the commas that no bracket encloses.

    >>> split("mean, fit[k=1,model=SVC(C=1,degree=2)]")
    ['mean', 'fit[k=1,model=SVC(C=1,degree=2)]']
    """
    items, depth = [""], 0
    for character in text:
        if character in "([{":
            depth += 1
        elif character in ")]}":
            depth -= 1
        if character == "," and depth <= 0:
            items.append("")
        else:
            items[-1] += character
    return [item.strip() for item in items]
