"""A tea shop's orders. Each trial gets a `Shop` of its own, and its public methods are the agent's tools."""

from pathlib import Path
from typing import Any

import yaml


class Shop:
    """Orders and stock. A method refuses a request by raising `ValueError`, and the model is told why."""

    def __init__(self, state: dict[str, Any] | None = None) -> None:
        """An eval gives it the case's `state`. `pact run` gives none."""
        state = state or yaml.safe_load(Path(__file__).with_name("shop.yaml").read_bytes())
        self._orders = state["orders"]
        self._stock = state["stock"]

    def state(self) -> dict[str, Any]:
        """What `final_state` compares at the end. It is no tool."""
        return {"orders": self._orders, "stock": self._stock}

    def get_order(self, order_id: str) -> dict[str, Any]:
        """Look up an order's item, quantity, status and delivery city."""
        return self._order(order_id)

    def cancel_order(self, order_id: str) -> str:
        """Cancel an order that is pending."""
        order = self._order(order_id, "pending")
        order["status"] = "cancelled"
        self._stock[order["item"]] += order["quantity"]
        return "The order is cancelled."

    def change_quantity(self, order_id: str, quantity: int) -> str:
        """Set the quantity of an order that is pending."""
        order = self._order(order_id, "pending")
        if quantity < 1:
            raise ValueError("the quantity must be at least 1")
        if (more := quantity - order["quantity"]) > self._stock[order["item"]]:
            raise ValueError(f"only {self._stock[order['item']]} more are in stock")
        self._stock[order["item"]] -= more
        order["quantity"] = quantity
        return f"The quantity is now {quantity}."

    def change_city(self, order_id: str, city: str) -> str:
        """Send an order that is pending to another city."""
        order = self._order(order_id, "pending")
        order["city"] = city.strip().title()
        return f"The order now goes to {order['city']}."

    def return_order(self, order_id: str) -> str:
        """Take back and refund an order that was delivered."""
        self._order(order_id, "delivered")["status"] = "returned"
        return "The order is returned and refunded."

    def _order(self, order_id: str, status: str | None = None) -> dict[str, Any]:
        order: dict[str, Any] | None = self._orders.get(order_id.strip("# ").upper())
        if order is None:
            raise ValueError(f"there is no order {order_id}")
        if status and order["status"] != status:
            raise ValueError(f"the order is {order['status']}, not {status}")
        return order
