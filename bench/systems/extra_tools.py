"""Definitions that bring the tools to twelve. The fake model never calls them."""


def look_up_order(order_number: str, include_history: bool = False) -> str:
    """Find an order by its number, and report its items, payment and delivery."""
    raise NotImplementedError


def open_ticket(title: str, description: str, priority: int = 3) -> str:
    """Open a support ticket for a problem that needs a person, and return its number."""
    raise NotImplementedError


def check_calendar(person: str, first_day: str, last_day: str) -> str:
    """List a person's meetings between two days, each written as YYYY-MM-DD."""
    raise NotImplementedError


def convert_currency(amount: float, source: str, target: str) -> str:
    """Convert an amount between two currencies at today's rate."""
    raise NotImplementedError
