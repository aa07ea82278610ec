"""The command that gets a browser into the web console."""

from headrace.settings import Settings, load


def console() -> None:
    """Print a link that signs a browser in to the web console."""
    from headrace.sign_in import console_link

    print(console_link(load(Settings)))
