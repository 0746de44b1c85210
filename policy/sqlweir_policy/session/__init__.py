"""One client's virtual session, and the statements that are answered from it without the database."""

from sqlweir_policy.session.commands import CallQuery, Command, Explain, ProcessList
from sqlweir_policy.session.listings import lists_every_table
from sqlweir_policy.session.outcomes import Kill, Ok, Outcome, Query, SpecCall, Trial
from sqlweir_policy.session.parse import is_command
from sqlweir_policy.session.reports import Process, explanation, process_list
from sqlweir_policy.session.session import Session
from sqlweir_policy.session.state import Client
from sqlweir_policy.virtual.fields import Field, Rows

__all__ = [
    "CallQuery",
    "Client",
    "Command",
    "Explain",
    "Field",
    "Kill",
    "Ok",
    "Outcome",
    "Process",
    "ProcessList",
    "Query",
    "Rows",
    "Session",
    "SpecCall",
    "Trial",
    "explanation",
    "is_command",
    "lists_every_table",
    "process_list",
]
