import io

from opgen.report.terminal import ProgressLine


def logged(seconds_each, *totals):
    log, clock = io.StringIO(), [0.0]
    with ProgressLine(log, lambda: clock[0]) as progress:
        for total in totals:
            for done in range(1, total + 1):
                clock[0] += seconds_each
                progress(done, total)
    return log.getvalue().splitlines()


def test_a_log_gets_a_line_now_and_then_with_the_time_left():
    assert logged(2, 65) == [
        "opgen: running kernels: 5 of 65 ops, about 2 min left",
        "opgen: running kernels: 20 of 65 ops, about 90 s left",
        "opgen: running kernels: 35 of 65 ops, about 60 s left",
        "opgen: running kernels: 50 of 65 ops, about 30 s left",
        "opgen: running kernels: 65 of 65 ops",
    ]


def test_a_further_round_is_named_and_has_a_pace_of_its_own():
    assert logged(30, 2, 3)[-2] == "opgen: running kernels, round 2: 2 of 3 ops, about 30 s left"


def test_a_short_run_leaves_a_log_alone():
    assert logged(1, 9) == []
