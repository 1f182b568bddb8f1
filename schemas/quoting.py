"""Text that stays text in SQL, for the places that take no bound parameter."""


def literal(value: object) -> str:
    if value is None:
        return "NULL"
    return "'" + str(value).replace("\0", "\ufffd").replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace("\0", "\ufffd").replace('"', '""') + '"'
