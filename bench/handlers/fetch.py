from skillhost import Context


def run(url: str, tag: int, ctx: Context) -> object:
    return ctx.fetch(url).json()
