"""A folder in the form in which Spider is published."""

import json
import sqlite3
from contextlib import closing

SCHEMA = """
CREATE TABLE Club (Club_ID int PRIMARY KEY, Title text);
CREATE TABLE Rower (Rower_ID int PRIMARY KEY, Name text, Age int, Wins int, Club_ID int REFERENCES Club);
INSERT INTO Club VALUES (1, 'Åsgård'), (2, 'Thames');
INSERT INTO Rower VALUES (1, 'Al', 30, 4, 1), (2, 'Bo', 40, 6, 1), (3, 'Cy', 50, 8, 2);
"""
GOLD = {
    "How many rowers are there?": "SELECT count(*) FROM ROWER",
    "Which rowers are over 35?": "SELECT name FROM rower WHERE age > 35",
    "What are the average wins?": "SELECT avg(wins) FROM rower",
    "Who rows for Thames?": 'SELECT T1.name FROM rower AS T1 JOIN club AS T2 ON T1.club_id = T2.club_id WHERE T2.title = "Thames"',
    "What only SQLite answers?": "SELECT name, count(*) FROM rower",
}


def write_corpus(parent):
    folder = parent / "spider"
    (folder / "database/Rowing").mkdir(parents=True)
    with closing(sqlite3.connect(folder / "database/Rowing/Rowing.sqlite")) as database:
        database.executescript(SCHEMA)
    examples = [{"db_id": "Rowing", "question": question, "query": sql} for question, sql in GOLD.items()]
    (folder / "dev.json").write_text(json.dumps(examples))
    return folder
