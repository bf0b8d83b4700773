word: other
language: Welsh
