"""Prints a benchmark's figures beside their pass marks, which lie just under what the code holds today."""


class Marks:
    has_missed = False

    def at_least(self, label, figure, mark, form="{:.1%}"):
        self._print(figure >= mark, f"{label}: {form.format(figure)} (at least {form.format(mark)})")

    def at_most(self, label, figure, mark, form="{:.1%}"):
        self._print(figure <= mark, f"{label}: {form.format(figure)} (at most {form.format(mark)})")

    def _print(self, is_met, text):
        print("ok  " if is_met else "MISS", text, flush=True)
        self.has_missed |= not is_met
