"""Commands that compare and tune policies in memory."""

import json
from pathlib import Path
from typing import Annotated

import typer

from exploration.cli.options import Json, SpecFile
from exploration.errors import UserError

app = typer.Typer()


@app.command()
def compare(
    spec: SpecFile, seeds: Annotated[int, typer.Option(help="How many reruns.")] = 4, as_json: Json = False
) -> None:
    """Rerun a spec over several seeds, every arm on the same searches and click draws."""
    from exploration.cli.printing import progress
    from exploration.config.spec import Spec
    from exploration.pipeline import comparing
    from exploration.report import terminal

    read = Spec.read(spec)
    with progress() as bars:
        bar = bars.add_task("Seeds", total=seeds)
        report = comparing.compare(read, seeds, lambda: bars.advance(bar))
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        terminal.show(report)


@app.command()
def tune(
    spec: SpecFile,
    arm: Annotated[str | None, typer.Option(help="Which arm, if several explore.")] = None,
    trials: Annotated[int, typer.Option(help="How many settings to try.")] = 24,
    seeds: Annotated[int, typer.Option(help="Reruns of each trial.")] = 2,
    fresh_seeds: Annotated[int, typer.Option(help="Reruns that confirm the winner.")] = 4,
    out: Annotated[
        Path | None, typer.Option(help="The spec to write; by default SPEC-tuned.toml, if that is free.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Find a policy's best settings under the spec's guardrails, and write a spec with them."""
    from exploration.cli.printing import progress
    from exploration.config.environment import Environment
    from exploration.config.spec import Spec
    from exploration.pipeline import tuning
    from exploration.report import files, terminal

    read, target = Spec.read(spec), out or spec.with_name(f"{spec.stem}-tuned.toml")
    if target.exists() and not out:
        raise UserError(f"{target} exists. Name the file to write with --out.")
    if not target.parent.is_dir():
        raise UserError(f"There is no folder {target.parent} to write {target.name} in.")
    with progress() as bars:
        bar = bars.add_task("Trials", total=trials + 1)
        tuned = tuning.tune(read, arm, trials, seeds, fresh_seeds, lambda: bars.advance(bar))
        bars.advance(bar)
    page = files.write(Environment().folder("reports") / f"tune~{read.name}.html", tuned.page)
    written = tuned.spec and str(files.write(target, tuned.spec))
    if as_json:
        found = {
            "summary": tuned.summary,
            "spec": written,
            "page": str(page),
            "confirmation": tuned.confirmation,
        }
        print(json.dumps(found | {"trials": [trial._asdict() for trial in tuned.trials]}, indent=2))
        return
    terminal.show(tuned.confirmation)
    print(f"\nTrial 0 is the spec's own settings.\n{tuned.summary}\nLearning against cost: {page}")
    if written:
        print(f"Run it with: exploration run {written}")
