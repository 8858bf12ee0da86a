def run(tag: int, text: str) -> dict[str, object]:
    items = [item for item in map(str.strip, text.split(".")) if item]
    return {"tag": tag, "count": len(items), "items": items}
