"""A run's length, as the loops around its updates show it."""

from tests.probe.running import base_python, reported, run_probed

# A module named torch is all that the probe needs to count steps. It tells its progress at each.
START = """
import itertools, os, sys, types, torch
from zentune_probe.loop import Source, loop
from zentune_probe.meters import progress
progress.EVERY = 0
args = self = types.SimpleNamespace(rounds=7, limit=-1, debug=False, stop=False)
tqdm = lambda items, **more: items
source = Source()
class Loader:
    def __len__(self):
        raise SystemExit("its length is not free")
    def __iter__(self):
        source.batches = 8
        loop.began_epoch(source, 0, True)
        for batch in range(8):
            loop.drew(source, 0, True, 1)
            yield batch
loader = Loader()
loop.made_optimizer()
def step(count=1):
    loop.backward()
    loop.stepped(args)
    if count > 1:
        step(count - 1)
"""
FORKS = """
for file in sys.argv[1:]:
    if os.fork() == 0:
        os.dup2(os.open(file + ".log", os.O_WRONLY | os.O_CREAT), 2)
        exec(compile(open(file).read(), file, "exec"))
        sys.exit()
    os.wait()
"""
EPOCH = "\n  for i, batch in enumerate(loader):\n    "
# These have their length from the third update on, which is within their first round.
AT_ONCE = {
    "for i in range(20): step()": 20,
    "for _ in range(20):\n  step()\n  _ = 3": 20,
    "for i in range(6):\n  for k in range(9):\n    step()\n    if k == 4: break": 30,
    "for fold in 'ab':\n  for i in range(9): step()": 18,
    "for i in range(40):\n  if i % 4 == 0: step()": 10,
    "n, max_steps = 0, 12\nwhile n < max_steps: step(); n += 2": 6,
    "n, most = 0, 12\nwhile n < most:\n  step()\n  n += 1": 12,
    "n, most = 0, 12\nwhile n < most:\n  n += 1\n  step()": 12,
    "n, most = 0, 12\nwhile True:\n  step(); n += 1\n  if n > most: break": 13,
    "n, most = 0, 12\nwhile True:\n  step(); n += 1\n  if n >= most: break": 12,
    "config = {'steps': 9}\nfor i in range(config.get('steps', 5) + config['steps']): step()": 18,
    "left = 9\nwhile left > 0:\n  step()\n  left -= 1": 9,
    "for n in itertools.count():\n  step()\n  if n >= 12 - 1: break": 12,
    "for i in range(99):\n  step()\n  if i == 9: break": 10,
    "def main():\n  for i in range(99):\n    step()\n    if i == 9: return\nmain()": 10,
    "for i in range(99):\n  step()\n  if i == 9: sys.exit()": 10,
    "for i in range(30):\n  step()\n  if args.debug and i > 9: break": 30,
    "for i in range(30):\n  step()\n  if args.debug:\n    if i > 9: break": 30,
    "for i in range(30):\n  step()\n  if args.limit > 0 and i >= args.limit: break": 30,
    "for i in range(30):\n  step()\n  if i > 9 and args.rounds > 50: break": 30,
    "for epoch in range(5):" + EPOCH + "step()": 40,
    "for epoch in range(5):" + EPOCH + "loop.backward()\n    if i % 2: loop.stepped(args)": 20,
    "for epoch in range(5):" + EPOCH + "step()\n    if i >= 5: break": 30,
    "n = 0\nfor epoch in range(5):" + EPOCH + "step()\n    n += 1\n    if n >= 20: sys.exit()": 20,
    "n = 0\nwhile True:" + EPOCH + "step()\n    n += 1\n    if n >= 20: sys.exit()": 20,
    "bad = 0\nfor epoch in range(5):" + EPOCH + "step()\n  if epoch > 9: bad += 1\n  if bad >= 2: break": 40,
    "epoch = 0\nwhile True:" + EPOCH + "step()\n  last = epoch + 1 >= 3\n  self.stop |= args.debug or last"
    "\n  if self.stop: break\n  epoch += 1": 24,
    "n, done = 0, False\nwhile not done:\n  step()\n  n += 1\n  if n == 9: done = True": 9,
    "for n, batch in enumerate(itertools.cycle(loader)):\n  step()\n  if n >= 29: break": 30,
    "for batch in loader: step()": 8,
}
# Only whole rounds show these.
LATER = {
    "for i in range(1, args.rounds + 1): step(3)": 21,
    "for i in tqdm(range(0, 40, 4), desc='x'): step(2)": 20,
    "def main(first, last):\n  for epoch in range(first, last): step(4)\nmain(2, 7)": 20,
    "for i in range(6):\n  for k in range(9):\n    step()\n    if k == 1: break": 12,
    "for i in range(6): step(i + 1)": None,
    "for fold in iter('ab'):\n  for i in range(2): step(3)": None,
    "sizes = [9, 5]\nfor i in range(sizes.pop()): step()\nassert sizes == [9]": None,
    "for i in range(sys.maxsize):\n  step()\n  if str(i) in '9': break": None,
    "loss = 9.5\nwhile loss > 1:\n  step()\n  loss -= 1": None,
}


def test_the_length_is_that_of_the_first_limit_to_be_reached(tmp_path):
    """Each runs in a fork, so that the probe is loaded once."""
    totals = AT_ONCE | LATER
    for number, loop in enumerate(totals):
        (tmp_path / f"{number}.py").write_text(loop)
    (tmp_path / "torch.py").write_text("__version__ = '2.0'")
    (tmp_path / "train.py").write_text(START + FORKS)
    done = run_probed(tmp_path, base_python(), "train.py", *(f"{n}.py" for n in range(len(totals))))
    assert done.returncode == 0, done.stderr
    found = {}
    for number, loop in enumerate(totals):
        seen = reported((tmp_path / f"{number}.py.log").read_bytes())
        assert (seen.text, [error for error in seen.errors if "meters" in error]) == (b"", []), loop
        assert totals[loop] in (None, seen.progress[-1].steps), loop
        found[loop] = {each.total_steps for each in seen.progress[2 if loop in AT_ONCE else -1 :]}
    assert found == {loop: {total} for loop, total in totals.items()}
