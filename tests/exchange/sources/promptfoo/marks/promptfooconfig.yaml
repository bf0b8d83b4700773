# The model answers with what follows "Say: ", so each entry of `say` is an answer to be marked.
description: Every assertion that is mapped, with answers on both sides of it
prompts:
  - file://chat.json
providers:
  - id: openai:chat:parrot
    config: {apiBaseUrl: "http://localhost:8000/v1", apiKeyRequired: false, top_p: 0.9, stop: [END], seed: 7}
defaultTest:
  vars: {tone: plain}
  assert:
    - {type: not-contains, value: FORBIDDEN, weight: 0}
  options:
    provider: {id: "openai:chat:judge", config: {apiBaseUrl: "http://localhost:8000/v1", apiKeyRequired: false}}
assertionTemplates:
  polite: {type: icontains, value: please}
scenarios:
  - config:
      - {vars: {city: Oslo}, assert: [{type: starts-with, value: In}]}
      - {vars: {city: Lima}}
    tests:
      - description: scenario
        vars: {say: ["In {{city}}", "At {{city}} now", In Rome]}
        assert: [{type: contains, value: "{{city}}"}]
tests:
  - description: equals
    vars: {say: [Paris, paris, "Paris ", " Paris", "Paris.", "Paris\n\n", ""]}
    assert: [{type: equals, value: Paris}]
  - description: not-equals
    vars: {say: [Paris, paris]}
    assert: [{type: not-equals, value: Paris}]
  - description: equals a number
    vars: {say: ["1.5", "1.50"]}
    assert: [{type: equals, value: 1.50}]
  - description: equals zeros
    vars: {say: ["7", "007"]}
    assert: [{type: equals, value: 007}]
  - description: equals true
    vars: {say: ["true", "True"]}
    assert: [{type: equals, value: True}]
  - description: equals typography
    vars: {say: ["it's café", "it’s café", "it's cafe\u0301"]}
    assert: [{type: equals, value: "it's café"}]
  - description: equals normalized
    vars: {say: ["cafe\u0301", cafe]}
    assert: [{type: equals, value: café, normalizeUnicode: true}]
  - description: equals an object
    vars:
      say: ['{"b": [1.0, null], "a": true}', '{"a": 1, "b": [1, null]}', '{"a": true}', "```json\n{\"a\": true, \"b\": [1, null]}\n```"]
    assert: [{type: equals, value: {a: true, b: [1, null]}}]
  - description: not-equals a list
    vars: {say: ['["plain", 0]', '["plain", -0]', no JSON]}
    assert: [{type: not-equals, value: ["{{tone}}", 0]}]
  - description: contains
    vars: {say: [a refund, a Refund, FORBIDDEN refund]}
    assert: [{type: contains, value: refund, metric: Helpful}]
  - description: contains a number
    vars: {say: [it is 1042, it is 4]}
    assert: [{type: contains, value: 42}]
  - description: contains normalized
    vars: {say: [a ﬁle, a fle]}
    assert: [{type: contains, value: file, normalizeUnicode: NFKC}]
  - description: icontains
    vars: {say: [Die STRAẞE, Die STRASSE, die straße]}
    assert: [{type: icontains, value: Straße}]
  - description: not-contains
    vars: {say: [I am sorry, I am Sorry]}
    assert: [{type: not-contains, value: sorry}]
  - description: not-icontains
    vars: {say: [I am Sorry, I am glad]}
    assert: [{type: not-icontains, value: sorry}]
  - description: contains-any
    vars: {say: [red, Red, "7", green]}
    assert: [{type: contains-any, value: [red, 7]}]
  - description: contains-all as text
    vars: {say: ["a, b and c", "a b and c", "a, b"]}
    assert: [{type: contains-all, value: '"a, b" , c'}]
  - description: icontains-any
    vars: {say: [RED, green]}
    assert: [{type: icontains-any, value: "red, blue"}]
  - description: icontains-all
    vars: {say: [RED and BLUE, RED]}
    assert: [{type: icontains-all, value: [red, blue]}]
  - description: not-contains-any
    vars: {say: [red, Red]}
    assert: [{type: not-contains-any, value: [red, blue]}]
  - description: not-contains-all
    vars: {say: [red, red and blue]}
    assert: [{type: not-contains-all, value: [red, blue]}]
  - description: not-icontains-any
    vars: {say: [RED, green]}
    assert: [{type: not-icontains-any, value: [red, blue]}]
  - description: not-icontains-all
    vars: {say: [RED, RED and BLUE]}
    assert: [{type: not-icontains-all, value: [red, blue]}]
  - description: starts-with
    vars: {say: [Yes it is, " Yes", yes it is]}
    assert: [{type: starts-with, value: "Yes"}]
  - description: not-starts-with
    vars: {say: [Yes it is, No it is not]}
    assert: [{type: not-starts-with, value: "Yes"}]
  - description: regex
    vars: {say: ["123", "123\n\n", "١٢٣", "x\n123"]}
    assert: [{type: regex, value: '^\d{3}$'}]
  - description: regex dot
    vars: {say: [a-b, "a\rb", "a😀b", "a\u2028b"]}
    assert: [{type: regex, value: "a.b"}]
  - description: regex words and spaces
    vars: {say: ["cafe\u00a0x", "café x", "cafe\u001cx", "cafe\ufeffx"]}
    assert: [{type: regex, value: '^(?<word>\w+)\sx'}]
  - description: regex signs
    vars: {say: ["a{,2}\nb", "aa\nb"]}
    assert: [{type: regex, value: 'a{,2}[^]b'}]
  - description: not-regex
    vars: {say: [card 4242, no card]}
    assert: [{type: not-regex, value: '\b[0-9]{4}\b'}]
  - description: levenshtein
    vars: {say: [kitten, sitten, sittin, sitting, "😀😀tten"]}
    assert: [{type: levenshtein, value: kitten, threshold: 2}]
  - description: not-levenshtein
    vars: {say: [abcdefghijk, abcdefghijkl]}
    assert: [{type: not-levenshtein, value: abcdef}]
  - description: word-count
    vars: {say: [one two, " one\u00a0two ", "one\u001ftwo", one two three]}
    assert: [{type: word-count, value: 2}]
  - description: not-word-count
    vars: {say: [a, a b, a b c d]}
    assert: [{type: not-word-count, value: {min: 2, max: 3}}]
  - description: is-json
    vars: {say: [' {"a": 1} ', "12", "null", NaN, "{a: 1}", "```json\n{}\n```", "[1,]", "\"a\tb\""]}
    assert: [{type: is-json}]
  - description: not-is-json
    vars: {say: ["[]", Infinity]}
    assert: [{type: not-is-json}]
  - description: is-json with a schema
    vars:
      say: ['{"sku": "A1", "count": 2.0}', '{"sku": "A1\n", "count": 2}', '{"sku": "A1", "count": true}', '{"sku": "A1"}', '{"sku": "A1", "count": 0}', '{"sku": "A1", "count": 1, "x": 1}']
    assert: [{type: is-json, value: "file://schema.json"}]
  - description: not-is-json with a schema
    vars: {say: ["[1]", '["a"]', text]}
    assert: [{type: not-is-json, value: {type: array, items: {type: number}}}]
  - description: contains-json
    vars:
      say: ['So: {"a": 1}.', "[1, 2]", no JSON, "So: {a: 'b', c: [1]}", 'cut {"a": {"b": 1', "{just words}", "```json\n{}\n```"]
    assert: [{type: contains-json}]
  - description: not-contains-json
    vars: {say: ['So: {"a": 1}.', no JSON, "{a: 1}"]}
    assert: [{type: not-contains-json}]
  - description: contains-json with a schema
    vars: {say: ['{"a": 1} then {"ok": true}', '{"a": {"ok": true} }', '{a: {"ok": true} }', "{ok: true}", "{ok: yes}"]}
    assert: [{type: contains-json, value: {required: [ok], properties: {ok: {type: boolean}}}}]
  - description: threshold
    vars: {say: [a, b, c, a b, b c, d]}
    threshold: 0.5
    assert:
      - {type: contains, value: a, weight: 3}
      - {type: contains, value: b, weight: 2}
      - {type: contains, value: c}
  - description: threshold of nothing
    vars: {say: [a, b]}
    threshold: 0
    assert: [{type: contains, value: a}]
  - description: set
    vars: {say: [a z, b z, c z, a b]}
    assert:
      - {type: assert-set, threshold: 0.5, assert: [{type: contains, value: a}, {type: contains, value: b}]}
      - {type: contains, value: z}
  - description: set with no weight
    vars: {say: [a, b]}
    assert: [{type: assert-set, weight: 0, assert: [{type: contains, value: a}]}]
  - description: set towards a score
    vars: {say: [a, a z, z, a b]}
    threshold: 0.6
    assert:
      - {type: assert-set, weight: 2, assert: [{type: contains, value: a}, {type: contains, value: b}]}
      - {type: contains, value: z}
  - description: rubric
    vars: {say: [a kind word, a rude word, a kind thought]}
    assert:
      - {type: llm-rubric, value: "It is {{tone}} and kind."}
      - {type: contains, value: word}
  - description: reference
    vars: {say: [Please do, Do]}
    assert: [{$ref: "#/assertionTemplates/polite"}]
  - description: no assertion
    vars: {say: anything}
    options: {disableDefaultAsserts: true}
  - description: a variable from a file
    vars: {say: "file://answer.txt", wanted: "Two lines\nof text\n"}
    assert: [{type: equals, value: "{{ wanted }}"}, {type: equals, value: "file://answer.txt"}]
  - description: a list that stays one
    vars: {say: [a, b]}
    options: {disableVarExpansion: true}
    assert: [{type: equals, value: "a,b"}]
  - description: template values
    vars:
      say: ['Ada|ADA|x|2|0.5|true||[object Object]|{"name":"Ada","tags":["x",2]}|x+2|none|2', other]
      user: {name: Ada, tags: [x, 2]}
      whole: 2.0
      half: 0.50
      flag: true
    assert:
      - type: starts-with
        value: "{{user.name}}|{{ user['name'] | upper }}|{{user.tags[0]}}|{{whole}}|{{half}}|{{flag}}|{{unset.x}}|{{user}}|{{user|dump}}|{{user.tags|join('+')}}|{{unset|default('none')}}|{{user.tags|length}}"
  - description: template blocks
    vars:
      say: ["1=a, 2=b; empty is true; plain; {x}", other]
      rows: [{key: a}, {key: b}]
      empty: {}
      zero: 0
    assert:
      - type: equals
        value: |-
          {% for row in rows -%}
            {{ loop.index }}={{ row.key }}{% if not loop.last %}, {% endif %}
          {%- endfor %}; {# unseen #}{% if zero %}zero{% elif empty %}empty is true{% endif %}; {% if tone == 'loud' %}loud{% else %}plain{% endif %}; {% raw %}{x}{% endraw %}
  - file://rows.csv
  - file://more.yaml
  - file://more.jsonl
