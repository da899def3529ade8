"""The Hugging Face Trainer, and the four frameworks that are built on it."""

from __future__ import annotations

import re

from kubectl_zentune.frameworks.base import Framework, as_flag, as_flag_or_negation, as_pair, has_option, runs
from kubectl_zentune.model.knob import Setting
from kubectl_zentune.model.program import ProgramView

_LLAMA_FACTORY = r"\b(llamafactory-cli|lmf) +train\b|\bllamafactory[./](cli|launcher)\b"
_EXAMPLES = r"\brun_(clm|mlm|glue|ner|qa|summarization|translation)\.py|\bsft_trainer\b"


def _runs_llama_factory_on_a_file(view: ProgramView) -> bool:
    return re.search(rf"({_LLAMA_FACTORY})(\.py| +train)?[\s\\]+[^-\s\\]", view.text) is not None


def _runs_trainer(view: ProgramView) -> bool:
    if "no_trainer" in (view.name or ""):
        return False
    return has_option(view, "per_device_train_batch_size") or runs(f"{_EXAMPLES}|{_LLAMA_FACTORY}")(view)


def _as_axolotl_option(key: str, text: str) -> Setting:
    return as_flag_or_negation(key.replace("_", "-"), text)


TRL = Framework("TRL", runs(r"\btrl +(sft|dpo|grpo|kto|reward|rloo)\b|\btrl[./]scripts[./]"), as_flag)
LLAMA_FACTORY = Framework("LLaMA-Factory", _runs_llama_factory_on_a_file, as_pair)
AXOLOTL = Framework("axolotl", runs(r"\baxolotl +train\b|\baxolotl\.cli\.train\b"), _as_axolotl_option)
SWIFT = Framework("ms-swift", runs(r"\bswift +(sft|pt|rlhf)\b|\bswift[./]cli[./](sft|pt|rlhf)\b"), as_flag)
TRAINER = Framework("Hugging Face Trainer", _runs_trainer)  # its examples take flags, or one file and no flag
