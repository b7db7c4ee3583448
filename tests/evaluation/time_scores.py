"""Score the `times` of `hitherto extract --jsonl` against the two public sets of time expressions."""

from dateutil.parser import isoparse
from dateutil.relativedelta import relativedelta


def bounds_match(expected, actual):
    start, end = (actual[side] and actual[side][:10] for side in ("start", "end"))
    for alternative in (expected, *expected.get("alternatives", ())):
        ends = {alternative["end"]}
        if expected["kind"] == "range":  # these labels end at the start of their last unit, and ours at its end
            steps = [{"days": 1}, {"months": 1}, {"months": 3}, {"years": 1}]
            ends |= {(isoparse(alternative["end"]) + relativedelta(**step)).date().isoformat() for step in steps}
        if start == alternative["start"] and end in ends:
            return True
    return False


def texts_overlap(first, second):
    return first.lower() in second.lower() or second.lower() in first.lower()


def score_times(row, times, explicit_only=False):
    """Yield a result for each expected expression, or one for a row that must have no expression."""
    for expected in row["expected"]:
        if expected.get("explicit") or not explicit_only:
            is_correct = any(texts_overlap(t["text"], expected["span"]) and bounds_match(expected, t) for t in times)
            yield is_correct, expected["span"]
    if not row["expected"] and not explicit_only:
        yield all(any(texts_overlap(t["text"], i["span"]) for i in row["ignore"]) for t in times), "(none)"
