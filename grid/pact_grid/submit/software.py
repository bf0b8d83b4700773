"""Compares the nodes' software with what a job needs, and with this machine's."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import distribution, version
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from pact import __version__
from pact.errors import Diagnostic, PactError, Place, refusal
from pact.loader import LoadedWorkspace
from pact_grid.submit.bundle import DISTRIBUTION

Software = Mapping[str, Any]
"""What `on_head.software` finds on a node."""

_HARMLESS = {
    "Python": "the job runs on the cluster's, and no Python object passes between the two",
    "Ray": "only the Jobs API is used from here",
    "PACT": "this machine's travels with the job, and is the one that runs",
}


@dataclass(frozen=True)
class SoftwareDifferences:
    """How a cluster's software differs from what a job needs, and from this machine's."""

    remarks: list[str]
    """Differences that need no fix."""
    missing: list[str]
    """Requirements that some node does not meet."""


def requirements_of(loaded: LoadedWorkspace) -> list[str]:
    """What a job needs installed: PACT's own requirements, and the workspace's `dependencies`."""
    for number, text in enumerate(loaded.workspace.dependencies):
        try:
            Requirement(text)
        except InvalidRequirement:
            place, fix = loaded.tree.place_of(("dependencies", number)), "write it like `numpy>=2`"
            raise refusal(place, f"`{text}` is no Python requirement", "bad-requirement", fix) from None
    own = [text for text in distribution(DISTRIBUTION).requires or () if "extra ==" not in text]
    return [*own, *loaded.workspace.dependencies]


def with_extras(requirements: Sequence[str]) -> list[str]:
    return [wanted.name for wanted in map(Requirement, requirements) if wanted.extras]


def compare(nodes: Mapping[str, Software], requirements: Sequence[str], address: str) -> SoftwareDifferences:
    """Finds what the nodes lack. Raises `PactError` where Python or Ray is unfit: a job can install neither."""
    wanted = [Requirement(text) for text in requirements]
    here = {"Python": platform.python_version(), "Ray": version("ray"), "PACT": __version__}
    needs = {
        "Python": SpecifierSet(distribution(DISTRIBUTION).metadata["Requires-Python"]),
        "Ray": SpecifierSet(",".join(str(each.specifier) for each in wanted if each.name == "ray")),
    }
    having: dict[tuple[str, str], list[str]] = {}
    for name, node in nodes.items():
        there = {"Python": node["python"], "Ray": _version(node, "ray"), "PACT": _version(node, DISTRIBUTION)}
        for what, found in there.items():
            if found:
                having.setdefault((what, found), []).append(name)
    faults, remarks = [], []
    for (what, found), names in having.items():
        both = f"{what} is {found} on {_named(names, nodes)} and {here[what]} here"
        if what in needs and not needs[what].contains(found, prereleases=True):
            fix = f"restart every node on {what} {here[what]}; `deploy/Dockerfile` builds an image"
            faults.append(Diagnostic(Place(address), f"{both}, and PACT needs {needs[what]}", "version-mismatch", fix))
        elif found != here[what]:
            remarks.append(f"{both}. That needs no fix: {_HARMLESS[what]}.")
    if faults:
        raise PactError(*faults)
    missing = [str(each) for node in nodes.values() for one in wanted for each in _unmet(one, node)]
    return SoftwareDifferences(remarks, list(dict.fromkeys(missing)))


def _unmet(wanted: Requirement, node: Software, extra: str = "") -> Iterator[Requirement]:
    if wanted.marker and not wanted.marker.evaluate(_markers(node) | {"extra": extra}):
        return
    found = _version(node, wanted.name)
    if found is None or not wanted.specifier.contains(found, prereleases=True):
        # Pip would judge the marker `extra == …` to be false.
        yield Requirement(str(wanted).partition(";")[0]) if extra else wanted
    elif not extra:
        further = [Requirement(text) for text in node["requires"].get(wanted.name, ()) if "extra" in text]
        yield from (unmet for name in sorted(wanted.extras) for each in further for unmet in _unmet(each, node, name))


def _version(node: Software, package: str) -> str | None:
    wanted = canonicalize_name(package)
    return next((found for name, found in node["packages"].items() if canonicalize_name(name) == wanted), None)


def _markers(node: Software) -> dict[str, str]:
    return {
        "python_full_version": node["python"],
        "python_version": ".".join(node["python"].split(".")[:2]),
        "platform_system": node["system"],
        "sys_platform": node["system"].lower(),
        "platform_machine": node["machine"],
    }


def _named(names: Sequence[str], nodes: Mapping[str, Software]) -> str:
    if len(names) == len(nodes):
        return "the cluster"
    if len(names) > 1:
        return f"{len(names)} of the {len(nodes)} nodes"
    return "the head" if names[0] == "head" else f"the node {names[0]}"
