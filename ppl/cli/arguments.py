"""The commands and their flags."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from ppl import __version__
from ppl.errors import UsageError, suggest


def number(text: str) -> float:
    """A count may be written as 1e6. The library checks that it is whole and in range."""
    try:
        return int(text)
    except ValueError:
        return float(text)


def numbers(text: str) -> list[float]:
    return [float(each) for each in text.strip("[]() ").split(",")]


def _flag(metavar: str | None, help: str, **more: Any) -> dict[str, Any]:
    return {"help": help} | ({"metavar": metavar} if metavar else {"action": "store_true"}) | more


_FLAGS = {
    "model": _flag("MODEL", "a model file, in ppl's language or in BUGS or JAGS"),
    "run": _flag("RUN.nc", "a saved run"),
    "runs": _flag("RUN.nc", "saved runs on the same observations", nargs="+"),
    "matrix": _flag("MATRIX", "a JSON or CSV file with a row for each state"),
    "--data": _flag("FILE", "JSON, CSV, Excel, R or BUGS data; may be repeated", action="append"),
    "--set": _flag(
        "NAME=VALUE", "one value, overriding the files; may be repeated", action="append"
    ),
    "--dialect": _flag("jags|bugs", "how to read a text that JAGS and WinBUGS read differently"),
    "--init": _flag("FILE", "starting values, for all chains or once for each", action="append"),
    "--seed": _flag("N", "the same seed gives the same draws (default: a new one)", type=int),
    "--chains": _flag("N", "the number of chains (default: 4)", type=number),
    "--warmup": _flag("N", "sweeps that tune the steps and are not kept", type=number),
    "--draws": _flag("N", "the number of draws to keep, in each chain", type=number),
    "--ess": _flag("N", "without --draws, run to this effective size (default: 1000)", type=number),
    "--thin": _flag("K", "keep one sweep in K", type=number),
    "--sweeps": _flag("N", "the length of the cooling schedule", type=number),
    "--jobs": _flag("N", "threads for the chains (default: one a core)", type=number),
    "--scheduler": _flag("ADDRESS", "run the chains on this Dask cluster"),
    "--monitor": _flag("a,b", "store only these variables or elements", action="append"),
    "--step": _flag("NAME=KIND", "force gibbs, metropolis, slice, nuts...", action="append"),
    "--fit": _flag("RUN.nc", "predict from this run's posterior, not from the prior"),
    "--out": _flag("FILE", "write the results, in the format that the extension names"),
    "--log-likelihood": _flag(None, "add the pointwise log likelihood to the .nc file"),
    "--coda": _flag("PREFIX", "write PREFIXindex.txt, PREFIXchain1.txt and so on"),
    "--plot": _flag("FILE.png", "draw traces and densities"),
    "--start": _flag("P1,P2", "where the trace begins (default: uniform)", type=numbers),
    "--tolerance": _flag("T", "end the trace at a step this short (default: 1e-6)", type=float),
    "--trace": _flag(None, "show the power iteration too"),
    "--json": _flag(None, "print JSON"),
    "--latex": _flag(None, "print LaTeX"),
    "--dot": _flag(None, "print the model's graph for Graphviz"),
    "--quiet": _flag(None, "show no progress bar"),
}

_MODEL = "model --data --set --dialect"
_OUTPUTS = "--out --log-likelihood --coda --plot --json"
_RUNNING = f"--draws|--ess --jobs --scheduler {_OUTPUTS} --quiet"

# Flags joined by | exclude each other, and one that ends in ! is required.
COMMANDS = {
    "sample": (
        "draw from the posterior until it has converged",
        f"{_MODEL} --init --seed --chains --warmup --thin --monitor --step {_RUNNING}",
    ),
    "explain": (
        "show each variable's step and full conditional",
        f"{_MODEL} --step --latex|--json|--dot",
    ),
    "simulate": (
        "draw data from the prior, or from a saved run",
        f"{_MODEL} --fit --seed --draws --monitor --out --json --quiet",
    ),
    "anneal": (
        "find the posterior mode by simulated annealing",
        f"{_MODEL} --init --seed --sweeps --out --json --quiet",
    ),
    "stationary": (
        "solve a transition matrix for its stationary distribution",
        "matrix --start --tolerance --trace --json",
    ),
    "summary": ("summarise or convert a saved run", f"run {_OUTPUTS}"),
    "report": ("write an HTML page on a saved run", "run --out!"),
    "compare": ("rank saved runs by how well they predict", "runs --json"),
    "resume": ("go on with a saved run, and save it again", f"run {_RUNNING}"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message, help=f"see '{self.prog} --help'")


def parser() -> argparse.ArgumentParser:
    top = _Parser(
        prog="ppl",
        description="Bayesian models, compiled to fast samplers.",
        epilog="Exit status: 0 done, 2 bad model, data or usage, 3 not converged, 130 interrupted.",
    )
    top.add_argument("--version", action="version", version=f"ppl {__version__}")
    commands = top.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (purpose, flags) in COMMANDS.items():
        description = f"{purpose[0].upper()}{purpose[1:]}."
        command = commands.add_parser(
            name, help=purpose, description=description, allow_abbrev=False
        )
        for entry in flags.split():
            group = command.add_mutually_exclusive_group() if "|" in entry else command
            required: dict[str, Any] = {"required": True} if entry.endswith("!") else {}
            for flag in entry.rstrip("!").split("|"):
                group.add_argument(flag, **_FLAGS[flag], **required)
    return top


def parse(words: Sequence[str]) -> argparse.Namespace:
    if words and not words[0].startswith("-") and words[0] not in COMMANDS:
        hint = suggest(words[0], COMMANDS, f"the commands are {', '.join(COMMANDS)}")
        raise UsageError(f"there is no command '{words[0]}'", help=hint)
    arguments, strangers = parser().parse_known_args(words)
    for word in strangers[:1]:
        flags = COMMANDS[arguments.command][1].replace("|", " ").replace("!", "").split()
        hint = suggest(word.partition("=")[0], flags, f"see 'ppl {arguments.command} --help'")
        raise UsageError(f"ppl {arguments.command} does not take '{word}'", help=hint)
    return arguments
