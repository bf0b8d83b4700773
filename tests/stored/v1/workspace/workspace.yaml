name: lamps
models:
  judge: judge
  catalog:
    small:
      endpoint: http://127.0.0.1:18471/v1
    judge:
      endpoint: http://127.0.0.1:18471/v1
matrix:
  models:
  - small
