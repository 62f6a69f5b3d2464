"""Types of command-line options, for argparse."""


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def setting(text: str) -> tuple[str, str]:
    key, value = text.split("=", 1)
    return key, value
