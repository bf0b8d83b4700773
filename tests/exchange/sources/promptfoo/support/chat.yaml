- role: system
  content: You answer for a shop.
- role: user
  content: "Order {{ order.id }}: {{ question }}"
