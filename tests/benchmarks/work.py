"""Statements on the shop. Each function takes a Target, and gives an endless stream of them."""

from itertools import cycle, repeat

# Of every six customers the first three are acme's.
CUSTOMERS = [id for id in range(1, 601) if (id - 1) % 6 < 3]
EVENTS = 200_000


def point(target):
    sql = "SELECT id, kind, detail, happened_at FROM events WHERE id = {}" + target.scope("events")
    return map(sql.format, cycle(range(1, EVENTS + 1)))


def join(target):
    sql = f"""
        SELECT p.name, SUM(i.quantity) AS sold
        FROM orders o JOIN order_items i ON i.order_id = o.id JOIN products p ON p.id = i.product_id
        WHERE o.customer_id = {{}}{target.scope("o", "p")} GROUP BY p.name ORDER BY p.name
    """
    return map(sql.format, cycle(CUSTOMERS))


def rows(count):
    def statements(target):
        where = f"id <= {count}{target.scope('events')}"
        return repeat(f"SELECT id, kind, detail, happened_at FROM events WHERE {where} ORDER BY id")

    return statements


def dashboard(target):
    """Four panels, on a table with a declared freshness."""
    where = f"WHERE id > 0{target.scope('sales')}"
    return cycle(
        [
            f"SELECT DATE_FORMAT(placed_at, '%Y-%m'), currency, SUM(total) FROM sales {where} GROUP BY 1, 2 ORDER BY 1, 2",
            f"SELECT status, COUNT(*) FROM sales {where} GROUP BY status ORDER BY status",
            f"SELECT customer_id, COUNT(*) FROM sales {where} GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10",
            f"SELECT COUNT(DISTINCT customer_id), MAX(total) FROM sales {where}",
        ]
    )
