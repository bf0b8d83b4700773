m:
  endpoint: http://127.0.0.1:43567/v1
