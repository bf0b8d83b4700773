"""`pact seal` and `pact verify`: a verdict that someone can check who does not trust its sender."""
