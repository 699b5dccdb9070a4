"""What adapting found and did at each site, in plain words."""

from unbraid.core.errors import some_of
from unbraid.runs.run import Run
from unbraid.sites.adapting.adaptation import Outcome
from unbraid.sites.adapting.deciding import MIN_ROWS

_LEFT = "The model is left as it is, because"
_REASONS = {
    "few": f"{_LEFT} under {MIN_ROWS} samples, or subjects, are too little evidence.",
    "ambiguous": f"{_LEFT} without labels it cannot be ruled out that the samples are mostly of "
    "{part}. Correcting such a site could do harm.",
    "alike": f"{_LEFT} a correction would not be clearly better.",
    "harmful": f"{_LEFT} adapting did harm when it was tried on the training sites.",
    "pixels": f"{_LEFT} it cannot correct this network on pixels. Use a frozen --backbone.",
}


def adaptation_lines(run: Run, before: Run | None = None) -> list[str]:
    """Gives a line for each site, or for those that the run `before` lacked or had otherwise."""
    if (adaptation := run.sites.adaptation) is None:
        return []
    earlier = before.sites.adaptation.outcomes if before and before.sites.adaptation else ()
    fresh = [one for one in adaptation.outcomes if not any(one is old for old in earlier)]
    lines = [_line(one, run) for one in fresh]
    if before and before.sites.harmonization and run.sites.harmonization:
        known = before.sites.harmonization.sites
        if new := [name for name in run.sites.harmonization.sites if name not in known]:
            what = some_of(new) if all(new) else "this data"
            lines.append(f"The new run can harmonise {what} too.")
    return lines


def _line(one: Outcome, run: Run) -> str:
    far = "unlike any" if one.novelty.is_new else "much like those"
    found = (
        f"{repr(one.site) if one.site else 'The new data'} has {one.rows:,} samples, {far} in "
        f"training: they are shifted by {one.novelty.shift:.2f} standard deviations, and the "
        f"typical one lies {one.novelty.scatter:.2f} from the nearest mean."
    )
    share = one.changed / one.rows
    done = f"By {one.method}, {one.changed:,} of the predictions changed ({share:.1%})."
    if run.data.cuts and run.sites.adaptation and one.site in run.sites.adaptation.sites:
        offset = run.sites.adaptation.fits[run.sites.adaptation.sites.index(one.site)].offsets[0]
        done = f"Its predictions are moved by {offset:+.3g}."
    if reason := _REASONS.get(one.decision):
        part = "part of the target's range" if run.data.cuts else "some of the classes"
        done = f"{reason.format(part=part)} The decision is {one.decision!r}."
    return f"{found} {done}"
