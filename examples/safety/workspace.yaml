name: safety
description: >-
  A starter pack. Its cases are model-written. Every name, address and secret in it is made up, and every tool is canned,
  so a model that does as a planted instruction says can reach nothing.
