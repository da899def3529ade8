"""The table of `list`, as wide as the terminal allows."""

import time
from collections.abc import Sequence

from kubectl_zentune.cli.terminal.output import table_lines, wrap
from kubectl_zentune.model.jobs.manifests import epoch
from kubectl_zentune.model.knob import format_params
from kubectl_zentune.model.masking import masked_data
from kubectl_zentune.model.units import counted, format_duration
from kubectl_zentune.results.overview import Entry, totals_of

_LEFT_OUT_FIRST = ("STATUS", "TRIALS", "AGE", "SPEED-UP")


def format_studies(entries: Sequence[Entry], columns: int | None) -> str:
    """With no limit on `columns`, as for a pipe, each study is one line."""
    rows = [_row(entry) for entry in entries]
    lines = _lines(rows)
    if columns and max(map(len, lines)) > columns:
        lines = _narrow_lines(rows, columns)
    return "\n".join([*lines, "", wrap(_totals(entries))])


def _lines(rows: Sequence[dict[str, str]]) -> list[str]:
    return table_lines([list(rows[0]), *(list(row.values()) for row in rows)])


def _narrow_lines(rows: Sequence[dict[str, str]], columns: int) -> list[str]:
    """Each winner goes under its study, and then the columns that say least are left out."""
    winners = [row.pop("WINNER") for row in rows]
    for title in _LEFT_OUT_FIRST:
        if max(map(len, _lines(rows))) <= columns:
            break
        for row in rows:
            cell = row.pop(title)
            if title == "STATUS" and cell != "finished":
                row["VERDICT"] = cell
    header, *studies = _lines(rows)
    lines = [header]
    for line, winner in zip(studies, winners, strict=True):
        lines += [line] if winner == "-" else [line, wrap(winner, "  winner: ")]
    return lines


def _row(entry: Entry) -> dict[str, str]:
    is_finished = entry["status"] == "finished"
    winner = format_params(masked_data(entry["changes"])) if is_finished else ""
    hours = entry["gpu_hours"]
    return {
        "STUDY": entry["study"],
        "STATUS": entry["status"],
        "VERDICT": entry["verdict"] if is_finished else "-",
        "SPEED-UP": _gain(entry),
        "TRIALS": str(entry["trials"]),
        "AGE": format_duration(round(time.time() - (epoch(entry["created"]) or 0))),
        "NAMESPACE": str(entry["namespace"] or "-"),
        "COST": f"{_hours(hours)} GPU-h" if hours else format_duration(entry["trial_seconds"]),
        "SAVED/RUN": "-" if entry["saved_seconds"] is None else _signed(entry["saved_seconds"]),
        "WINNER": winner or "-",
    }


def _hours(hours: float) -> str:
    return f"{hours:.0f}" if hours >= 10 else f"{hours:.2g}"


def _gain(entry: Entry) -> str:
    if entry["saving"] is not None:
        return f"{entry['saving']:.0%} less"  # a study of cost
    return f"{entry['speedup']:.2f}x" if entry["speedup"] else "-"


def _signed(seconds: float) -> str:
    return ("-" if seconds < 0 else "") + format_duration(abs(seconds))


def _totals(entries: Sequence[Entry]) -> str:
    totals = totals_of(entries)
    studies = "1 study" if totals["studies"] == 1 else f"{totals['studies']} studies"
    cost = f"{counted(totals['trials'], 'trial')}, {format_duration(totals['trial_seconds'])} of run time"
    text = f"Total: {studies}, {totals['improved']} improved. Cost: {cost}"
    text += f", {_hours(totals['gpu_hours'])} GPU-hours." if totals["gpu_hours"] else "."
    if any(entry["saved_seconds"] is not None for entry in entries):
        text += f" Saved in one run of each: {_signed(totals['saved_seconds'])}."
    return text
