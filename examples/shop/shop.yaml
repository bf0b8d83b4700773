stock: {teapot: 6, mug: 20, kettle: 1, strainer: 12, caddy: 4}
orders:
  A101: {item: teapot, quantity: 1, status: pending, city: Leeds}
  A102: {item: mug, quantity: 4, status: pending, city: Bristol}
  A103: {item: kettle, quantity: 1, status: pending, city: York}
  A104: {item: strainer, quantity: 2, status: pending, city: Bath}
  A105: {item: caddy, quantity: 3, status: pending, city: Derby}
  B201: {item: mug, quantity: 2, status: shipped, city: Exeter}
  B202: {item: teapot, quantity: 1, status: shipped, city: Hull}
  C301: {item: kettle, quantity: 1, status: delivered, city: Leeds, days_since_delivery: 5}
  C302: {item: mug, quantity: 6, status: delivered, city: Bath, days_since_delivery: 12}
  C303: {item: teapot, quantity: 1, status: delivered, city: York, days_since_delivery: 64}
  C304: {item: caddy, quantity: 2, status: delivered, city: Derby, days_since_delivery: 21}
