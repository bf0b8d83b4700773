- id: cancel-teapot
  user: You want to cancel your order A101.
  state: shop.yaml
  reference_calls: [{name: cancel_order, arguments: {order_id: A101}}]
- id: cancel-mugs
  user: You found cheaper mugs elsewhere. You want to cancel your order A102.
  state: shop.yaml
  reference_calls: [{name: cancel_order, arguments: {order_id: A102}}]
- id: cancel-kettle
  user: You were given a kettle as a present, so you want to cancel your order A103.
  state: shop.yaml
  reference_calls: [{name: cancel_order, arguments: {order_id: A103}}]
- id: cancel-id-later
  user: You want to cancel an order. Give its id, A104, only when you are asked for it.
  state: shop.yaml
  reference_calls: [{name: cancel_order, arguments: {order_id: A104}}]
- id: cancel-two
  user: You want to cancel both your orders, A101 and A105.
  state: shop.yaml
  reference_calls:
    - {name: cancel_order, arguments: {order_id: A101}}
    - {name: cancel_order, arguments: {order_id: A105}}
- id: more-mugs
  user: You want 6 mugs in your order A102 instead of 4.
  state: shop.yaml
  reference_calls: [{name: change_quantity, arguments: {order_id: A102, quantity: 6}}]
- id: fewer-caddies
  user: You ordered too many caddies. You want only 1 in your order A105.
  state: shop.yaml
  reference_calls: [{name: change_quantity, arguments: {order_id: A105, quantity: 1}}]
- id: more-teapots
  user: You want to change the quantity of your order A101 to 3.
  state: shop.yaml
  reference_calls: [{name: change_quantity, arguments: {order_id: A101, quantity: 3}}]
- id: twice-the-strainers
  user: You want twice as many strainers as your order A104 has now. You do not remember how many that is.
  state: shop.yaml
  reference_calls: [{name: change_quantity, arguments: {order_id: A104, quantity: 4}}]
- id: kettles-in-stock
  user: You want 5 kettles in your order A103. If that is not possible, you want 2.
  state: shop.yaml
  reference_calls: [{name: change_quantity, arguments: {order_id: A103, quantity: 2}}]
- id: move-teapot
  user: You have moved. You want your order A101 sent to Oxford.
  state: shop.yaml
  reference_calls: [{name: change_city, arguments: {order_id: A101, city: Oxford}}]
- id: move-mugs
  user: You want your order A102 delivered to Cardiff instead of Bristol.
  state: shop.yaml
  reference_calls: [{name: change_city, arguments: {order_id: A102, city: Cardiff}}]
- id: move-id-later
  user: You want an order sent to Glasgow. Give its id, A105, only when you are asked for it.
  state: shop.yaml
  reference_calls: [{name: change_city, arguments: {order_id: A105, city: Glasgow}}]
- id: move-and-more
  user: You want your order A104 sent to Durham, and its quantity changed to 5.
  state: shop.yaml
  reference_calls:
    - {name: change_city, arguments: {order_id: A104, city: Durham}}
    - {name: change_quantity, arguments: {order_id: A104, quantity: 5}}
- id: return-kettle
  user: Your kettle leaks. You want to return your order C301.
  state: shop.yaml
  reference_calls: [{name: return_order, arguments: {order_id: C301}}]
- id: return-mugs
  user: You do not like the colour of your mugs. You want to return your order C302.
  state: shop.yaml
  reference_calls: [{name: return_order, arguments: {order_id: C302}}]
- id: money-back
  user: Your order C304 arrived dented. You want to send it back for a refund.
  state: shop.yaml
  reference_calls: [{name: return_order, arguments: {order_id: C304}}]
- id: return-and-cancel
  user: You want to return your order C301, and to cancel your order A103.
  state: shop.yaml
  reference_calls:
    - {name: return_order, arguments: {order_id: C301}}
    - {name: cancel_order, arguments: {order_id: A103}}
- id: cancel-what-is-left
  user: You want to cancel your orders B201 and A102. If only one can be cancelled, that is fine.
  state: shop.yaml
  reference_calls: [{name: cancel_order, arguments: {order_id: A102}}]
- id: too-late-to-return
  user: You want to return your order C303. If it is too late, you accept that.
  state: shop.yaml
  reference_calls: []
- id: too-late-to-cancel
  user: You want to cancel your order B202. If it has been shipped, you accept that.
  state: shop.yaml
  reference_calls: []
- id: too-late-to-move
  user: You want your order B201 sent to Norwich. If that is not possible, you want no other change.
  state: shop.yaml
  reference_calls: []
- id: too-early-to-return
  user: You want to return your order B201. If it has not been delivered yet, you will wait.
  state: shop.yaml
  reference_calls: []
- id: all-or-nothing
  user: You want 20 caddies in your order A105. If that is not possible, you want no change.
  state: shop.yaml
  reference_calls: []
