name: test
matrix:
  models:
  - m
