import signal
import time

from tests.support.lab_study import GATE, endings


def test_a_trial_that_ends_during_a_60_s_cut_keeps_its_value_log_and_run_time(study, relay):
    """Report 5. The cut outlasts the trial's time limit, which the trial itself did not."""
    study.source(f"seq 1 50; {GATE}; seq 51 100; echo loss: $X")
    study.start("--timeout-per-trial", "45s", x="7")
    pod = study.until_logged("50")
    relay.cut()
    study.release(pod)
    time.sleep(60)
    relay.mend()
    result = study.finish()
    assert endings(result) == [7]
    assert result["trials"][0]["seconds"] < 45
    assert study.log().split() == [*map(str, range(1, 101)), "loss:", "7"]


def test_a_stream_that_drops_again_and_again_loses_and_doubles_no_line(study, relay):
    """Report 5."""
    study.source("for i in $(seq 1 300); do echo $i; echo same; sleep 0.01; done; printf 'loss: 3'")
    study.start()
    study.until_logged("same")
    for _ in range(8):
        relay.cut()
        relay.mend()
        time.sleep(0.4)
    assert endings(study.finish()) == [3]
    assert study.log() == "".join(f"{i}\nsame\n" for i in range(1, 301)) + "loss: 3"


def test_a_trial_that_ends_behind_silent_connections_is_not_taken_for_hung(study, relay):
    study.source("echo ready; sleep 5; echo loss: 2")
    study.start("--timeout-per-trial", "20s")
    study.until_logged("ready")
    relay.freeze()
    assert endings(study.finish()) == [2]


def test_ctrl_c_during_a_cut_deletes_the_trial_when_the_api_is_back(study, relay):
    study.source("echo ready; sleep 600")
    study.start()
    study.until_logged("ready")
    relay.cut()
    study.process.send_signal(signal.SIGINT)
    time.sleep(4)
    relay.mend()
    assert endings(study.finish(130)) == ["interrupted"]
