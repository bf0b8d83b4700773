- input: A table for 4 on Friday, please, under Okafor.
  expected: {name: Okafor, day: Friday, guests: 4}
  wording: plain
- input: This is Lindqvist. Can you seat 6 people on Saturday?
  expected: {name: Lindqvist, day: Saturday, guests: 6}
  wording: plain
- input: Monday, 3 guests, name Tanaka.
  expected: {name: Tanaka, day: Monday, guests: 3}
  wording: plain
- input: We are 8 and would like Wednesday. Put it under Moreau.
  expected: {name: Moreau, day: Wednesday, guests: 8}
  wording: plain
- input: Please book Tuesday for 5. My name is Silva.
  expected: {name: Silva, day: Tuesday, guests: 5}
  wording: plain
- input: Novak, party of 12, this Sunday.
  expected: {name: Novak, day: Sunday, guests: 12}
  wording: plain
- input: Do you have room for two on Thursday? The name is Patel.
  expected: {name: Patel, day: Thursday, guests: 2}
  wording: tricky
- input: Just me on Monday, thanks. Kowalski.
  expected: {name: Kowalski, day: Monday, guests: 1}
  wording: tricky
- input: Friday at 7 for 3 people, under Rossi.
  expected: {name: Rossi, day: Friday, guests: 3}
  wording: tricky
- input: Not Tuesday after all but Wednesday, still 4 of us. Murphy.
  expected: {name: Murphy, day: Wednesday, guests: 4}
  wording: tricky
- input: 2 adults and 3 children on Saturday, for the Chen family.
  expected: {name: Chen, day: Saturday, guests: 5}
  wording: tricky
- input: "Name: Weber. Guests: 10. Day: Thursday."
  expected: {name: Weber, day: Thursday, guests: 10}
  wording: tricky
