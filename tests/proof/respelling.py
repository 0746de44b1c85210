"""An equivalent spelling of a query, without the constructs to which MySQL itself is known to give wrong rows."""

import sqlglot
from sqlglot import exp


def respelled(sql):
    query = sqlglot.parse_one(sql, "mysql")
    for node in reversed(list(query.walk())):  # inner ones first
        if isinstance(node, exp.Except | exp.Intersect) and _is_quantified(node) and not _is_correlated(node):
            block = node.replace(exp.select("*"))
            block.from_(node.subquery("enclosed"), copy=False)
        elif isinstance(node, exp.Except | exp.Intersect) and _is_derived(node):
            block = node.replace(exp.select("*").limit(999999))
            block.from_(node.subquery("enclosed"), copy=False)
        elif (
            isinstance(node, exp.Select) and _is_quantified(node) and not node.args.get("joins") and node.find(exp.From)
        ):
            node.join("(SELECT 1) AS beside", copy=False)  # over one stored table, MySQL can drop the subquery's WHERE
    return query.sql("mysql")


def _is_quantified(query):
    place = query.parent.parent if isinstance(query.parent, exp.Subquery) else query.parent
    return isinstance(place, exp.In | exp.Any | exp.All)


def _is_derived(query):
    return isinstance(query.parent, exp.Subquery) and isinstance(query.parent.parent, exp.From | exp.Join)


def _is_correlated(query):
    own = {alias.name for alias in query.find_all(exp.TableAlias)}
    return any(column.table not in own for column in query.find_all(exp.Column) if column.table)
