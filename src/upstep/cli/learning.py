"""Commands that need nothing of your own."""

from dataclasses import replace
from pathlib import Path

from upstep.cli.options import keep_edits
from upstep.cli.terminal import say, show


def demo(*, out: Path = Path("upstep-demo"), force: bool = False) -> None:
    """Train on synthetic loan applicants, and leave the data, spec, model and report to copy from.

    Parameters
    ----------
    out
        The folder to write to.
    force
        Replace a spec or table in that folder that has been changed.
    """
    from upstep import Spec, StrategicClassifier, baselines, frontier, report
    from upstep.audit.judging import describe_baseline
    from upstep.display import Grid
    from upstep.files.write import write_text
    from upstep.policy.evaluation import side_by_side
    from upstep.studies.loans import loan_spec_text, synthetic_applicants

    everyone = synthetic_applicants(15_000)
    past, fresh = everyone[:10_000], everyone[10_000:]
    texts = {
        "spec.toml": loan_spec_text(),
        "applicants.csv": past.write_csv(),
        "new_applicants.csv": fresh.write_csv(),
    }
    for name, text in texts.items():
        keep_edits(out / name, text, force)
    out.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        write_text(out / name, text)
    say(f"These loan applicants are synthetic: {len(past):,} to train on, and {len(fresh):,} to judge by.\n")

    spec = Spec.from_toml(out / "spec.toml")
    policy, usual = StrategicClassifier(spec).fit(past).policy_, baselines.logistic_regression(spec, past)
    policy.save(out / "model.json")
    name, best = baselines.best_recut(spec, past)
    rules = {"Logistic regression": usual, "Best baseline": best, "upstep": policy}
    figures = {name: rule.evaluate(fresh, class_weight="balanced") for name, rule in rules.items()}
    show([replace(side_by_side(figures), note=describe_baseline(name))])
    denied = fresh.filter(~policy.decide(fresh)).head(4)
    rows = [[str(person.id), str(person)] for person in policy.flipsets(denied, max_changes=2)]
    show([Grid("What a few denied applicants are told", ["Applicant", "Advice"], rows)])

    title, traced = "Synthetic loan applicants", frontier(spec, past, folds=3)
    report(policy, fresh, out=out / "report.html", frontier=traced, incumbent=usual, title=title)
    say(f"Wrote the data, spec, model and report to {out}. Open {out / 'report.html'}, or try:")
    say(f"  upstep explain {out / 'model.json'} {out / 'new_applicants.csv'} --id {denied['ApplicantID'][0]}")


def reproduce(
    *, data: Path | None = None, out: Path = Path("upstep-paper"), splits: int = 20, url: str | None = None
) -> None:
    """Regenerate the paper's Table 1, Table 2 and Figure 1, beside its printed figures.

    Parameters
    ----------
    data
        The Credit table. Without it, the table is downloaded, checked against its hash and cached.
    out
        The folder for the tables and the figure.
    splits
        How many random splits of the table the means and spreads are taken over.
    url
        A mirror to download from, in place of the actionable-recourse repository.
    """
    from upstep.audit.figures import save_image
    from upstep.files.write import write_table
    from upstep.studies import download, paper

    result = paper.reproduce(data or download.fetch_credit(url or download.CREDIT_URL), splits)
    show(result.grids())
    out.mkdir(parents=True, exist_ok=True)
    tables = {
        "table_1": result.table_1,
        "table_2": result.table_2,
        "figure_1": result.sweep,
        "runs": result.runs,
    }
    for name, table in tables.items():
        write_table(out / f"{name}.csv", [table])
    save_image(out / "figure_1.png", result.draw)
    say(f"Wrote the tables and figure_1.png to {out}.")
