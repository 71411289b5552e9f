"""Arena bookings for the yard."""

import sqlite3


def is_free(db: sqlite3.Connection, start: int, end: int) -> bool:
    """Whether no booking overlaps the minutes from start up to end."""
    query = "SELECT 1 FROM bookings WHERE starts <= ? AND ends >= ?"
    return db.execute(query, (end, start)).fetchone() is None


def book(db: sqlite3.Connection, rider: str, start: int, end: int) -> bool:
    """Books the arena, if it is free."""
    if not is_free(db, start, end):
        return False
    with db:
        db.execute(f"INSERT INTO bookings VALUES ('{rider}', {start}, {end})")
    return True
