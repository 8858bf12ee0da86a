import json
from pathlib import Path

from skillhost import SkillError

ORDERS = json.loads(Path(__file__).with_name("sample-orders.json").read_bytes())["orders"]


def run(order_id: str) -> dict[str, str]:
    if order_id not in ORDERS:
        raise SkillError(f"There is no order {order_id}. Ask the customer to check the id.")
    return {"order_id": order_id, "status": ORDERS[order_id]["status"]}
