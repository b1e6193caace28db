"""Commands that put a question to a log."""

import json
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from exploration.cli.options import Json, Log, ReadOptions, reads_files

if TYPE_CHECKING:
    from exploration.config.auction import Auction

app = typer.Typer()

AuctionSpec = Annotated[Path | None, typer.Option(help="Take the auction's settings from this spec.")]


@app.command()
@reads_files
def agreement(log: Log, reading: ReadOptions, spec: AuctionSpec = None, as_json: Json = False) -> None:
    """Check auction settings: how often they give a log's pages and prices."""
    from exploration.pipeline.logs import source_of
    from exploration.pipeline.recordings import check_auction
    from exploration.replay.agreement import sentences

    result = check_auction(source_of(log), _auction(spec), reading)
    print(json.dumps(result, indent=2) if as_json else "\n".join(sentences(result)))


@app.command()
@reads_files
def whatif(
    log: Log,
    reading: ReadOptions,
    epsilon: Annotated[float | None, typer.Option(help="Another share of searches that explore.")] = None,
    sampling: Annotated[
        str | None, typer.Option(metavar="bid|uniform|pctr|score", help="Sample ads in proportion to this.")
    ] = None,
    r_max: Annotated[
        int | None, typer.Option(min=1, max=100, help="The most ads boosted on a search.")
    ] = None,
    arm: Annotated[str | None, typer.Option(help="The one that explores, unless given.")] = None,
    date: Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="One day; else all.")] = None,
    spec: AuctionSpec = None,
    as_json: Json = False,
) -> None:
    """Estimate what another epsilon or sampling rule would have done on a log's searches."""
    from exploration.pipeline.logs import source_of
    from exploration.pipeline.whatif import Question, ask

    question = Question(epsilon, sampling, r_max, arm, date.date() if date else None)
    answer = ask(source_of(log), question, _auction(spec), reading)
    if as_json:
        print(json.dumps(answer, indent=2, allow_nan=False))
    else:
        _show(answer)


def _auction(spec: Path | None) -> "Auction":
    from exploration.config.auction import Auction
    from exploration.config.spec import Spec

    return Spec.read(spec).auction if spec else Auction()


def _show(answer: dict[str, Any]) -> None:
    from exploration.analysis.metrics import LABELS
    from exploration.cli.printing import table

    def change(estimate: dict[str, Any] | None) -> str | None:
        return "{value:+.1%} ({low:+.1%} to {high:+.1%})".format(**estimate["lift"]) if estimate else None

    rule = f", sampling {answer['r_max']} ad(s) by {answer['sampling']}" if answer["sampling"] else ""
    print(f"What if epsilon had been {answer['epsilon']:g} (logged: {answer['logged_epsilon']:g}){rule}?")
    rows = [
        {"Metric": LABELS[key], "Logged": entry["logged"]}
        | {
            label: change(entry[method])
            for method, label in (("ips", "IPS"), ("snips", "Self-normalised"), ("dr", "Doubly robust"))
        }
        for key, entry in answer["metrics"].items()
    ]
    table("Change from the logged value, with 95% intervals", rows)
    print(
        f"{answer['searches']:,} searches of {answer['users']:,} users in arm {answer['arm']!r}, "
        f"{answer['explored']:,} explored. "
        f"Effective sample size: {answer['effective_sample_size']:,.0f}."
    )
    reasons = [entry["reason"] for entry in answer["metrics"].values() if "reason" in entry]
    print(*dict.fromkeys([*answer["notes"], *reasons]), sep="\n")
