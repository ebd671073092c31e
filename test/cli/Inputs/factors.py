"""What the plug-in beside this file imports."""


def factor_of(percent):
    return 1 + percent / 100


def refuse(reason):
    raise ValueError(reason)
