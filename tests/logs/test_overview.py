from kubectl_zentune.logs.overview import Overview


def read(lines, seconds, chunk=4093):
    log, overview, readings = "".join(lines).encode(), Overview(), []
    for start in range(0, len(log), chunk):
        readings += overview.feed(log[start : start + chunk], seconds * start / len(log))
    return readings + overview.close()


def test_a_usual_log_is_read_in_full():
    readings = read((f"step {step} loss={step}.5\n" for step in range(5000)), seconds=60)
    assert [each.value for each in readings if each.name == "loss"] == [step + 0.5 for step in range(5000)]


def test_a_flood_keeps_its_ends_and_no_number_is_cut():
    count, padding = 30_000, "." * 80
    readings = read((f"{padding} loss={10**9 + step}\n" for step in range(count)), seconds=10)
    values = [each.value - 10**9 for each in readings]
    assert (values[0], values[-1]) == (0, count - 1)
    assert values == sorted(values) and len(values) < count / 2
