"""Whether a seal's artifacts are as they were signed, and if not, where they differ."""

import zlib
from collections import Counter
from collections.abc import Iterator
from zipfile import BadZipFile

from pydantic import ValidationError

from pact.errors import PactError
from pact_grid.evidence.certificate import FORMAT, SEAL, Artifact, Seal, SealedLog, log_path, report_path
from pact_grid.evidence.findings import SealFinding
from pact_grid.evidence.sealed_files import SealedFiles
from pact_grid.protocol.text import counted
from pact_grid.runlog.chain import read_log

UNREADABLE = (OSError, BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)
_LARGEST_SEAL = 16 * 2**20


def read_seal(exhibit: SealedFiles) -> Seal | SealFinding:
    if not exhibit.seal.is_file():
        return SealFinding(exhibit.label, "it is not sealed; `pact seal --key KEY` does that", "unverifiable")
    try:
        with exhibit.seal.open("rb") as file:
            return Seal.model_validate_json(text := file.read(_LARGEST_SEAL))
    except ValidationError as error:
        first = error.errors()[0]
        at = ".".join(map(str, first["loc"]))
        if at == "certificate.schema" and str(first["input"]).startswith("pact.seal/v"):
            if _is_signed(text.replace(first["input"].encode(), FORMAT.encode())):
                return SealFinding(SEAL, "its format's name was changed after signing")
            return SealFinding(SEAL, f"its format is `{first['input']}`; upgrade PACT", "unverifiable")
        return SealFinding(SEAL, f"the seal is damaged: {f'`{at}`: ' if at else ''}{first['msg']}")
    except UNREADABLE as error:
        return SealFinding(SEAL, f"it cannot be read: {error}")


def _is_signed(text: bytes) -> bool:
    try:
        return bool(Seal.model_validate_json(text).signers())
    except ValidationError:
        return False


def check_integrity(exhibit: SealedFiles, seal: Seal) -> Iterator[SealFinding]:
    certificate = seal.certificate
    if seal.signers() is None:
        yield SealFinding(SEAL, "the certificate or a signature was changed after signing")
    if exhibit.expects not in (None, (certificate.kind, certificate.subject)):
        yield SealFinding(SEAL, f"this is the seal of another {certificate.kind}, {certificate.subject}")
    for name, count in Counter(exhibit.members or ()).items():
        if count > 1 or (name != SEAL and name not in certificate.artifacts):
            yield SealFinding(name, "the bundle holds it twice" if count > 1 else "it was added to the bundle")
    logs = {log_path(run): log for run, log in certificate.logs.items()}
    for path in sorted({*logs, *map(report_path, certificate.logs)} - certificate.artifacts.keys()):
        yield SealFinding(path, "the inventory leaves it out")
    for path, sealed in certificate.artifacts.items():
        if not exhibit.artifact(path).is_file():
            # A lock or a campaign travels in git, and its runs do not.
            if exhibit.members is None and certificate.kind != "run" and path.startswith("runs/"):
                yield SealFinding(path, "it is not here; ask for the bundle from `pact seal -o`", "unverifiable")
            else:
                yield SealFinding(path, "it was dropped")
            continue
        try:
            with exhibit.artifact(path).open("rb") as file:
                found = Artifact.of(file, sealed.size)
            whole = certificate.retention == "complete"
            if path in logs and (flaw := _change_in_log(exhibit, path, logs[path], found.size, not whole)):
                yield flaw
            elif found != sealed or (whole and path in logs and logs[path].sha3_256 != sealed.sha3_256):
                yield SealFinding(path, "it was changed: its SHA3-256 is not the one that was sealed")
        except UNREADABLE as error:
            yield SealFinding(path, f"it cannot be read: {error}")


def _change_in_log(exhibit: SealedFiles, path: str, sealed: SealedLog, size: int, withheld: bool) -> SealFinding | None:
    count, chain, end = 0, b"", 0
    try:
        for entry in read_log(exhibit.artifact(path), withheld):
            if count == sealed.entries:
                break
            count, chain, end = count + 1, entry.chain, entry.end
    except PactError as error:
        if count < sealed.entries:
            return SealFinding(f"{path}:{count + 1}", error.diagnostics[0].cause)
    has_more = size > end
    if count < sealed.entries:
        dropped = f"{counted(sealed.entries - count, 'line')} of the {sealed.entries:,} that were sealed"
        return SealFinding(f"{path}:{count + 1}", "this line was changed" if has_more else f"{dropped} dropped")
    if chain.decode() != sealed.chain:
        return SealFinding(path, "it was changed, and then chained anew")
    return SealFinding(f"{path}:{count + 1}", "this was appended after sealing") if has_more else None
