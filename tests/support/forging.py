"""Rewrites a run's log as a dishonest sender could, from the format's description alone."""

import json
from hashlib import sha256

from pact_grid.evidence.sealed_files import Subject
from tests.support.grids import log_of, store_of


def subject_of(root):
    return Subject("run", log_of(root).parent.name, root, store_of(root))


def entries_of(log):
    return [json.loads(line) for line in log.read_bytes().splitlines()]


def rechain(log, entries):
    chain, lines = "0" * 64, []
    for entry in entries:
        body = json.dumps(entry["body"])
        record = json.dumps(entry["record"] | {"digest": sha256(body.encode()).hexdigest()})
        chain = sha256((chain + record).encode()).hexdigest()
        lines.append(f'{{"chain":"{chain}","record":{record},\t"body":{body}}}\n')
    log.write_text("".join(lines))


def attempts(entries, status):
    return [entry for entry in entries if entry["record"].get("status") == status]


def facts(found):
    return found.integrity, found.authorization, found.semantic, found.adoption


def said(found):
    return "\n".join(f"{each.place}: {each.cause}" for each in found.findings)
